"""The catalogue of caveats."""

import ast
from pathlib import Path

import fedextend as fx
from fedextend import catalogue


def test_every_kind_is_used_and_every_caveat_comes_from_one():
    used, makers = set(), set()
    for file in Path(fx.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "catalogue":
                used.add(node.attr.lower())
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Caveat":
                makers.add(file.name)
    assert used - {"kinds"} == set(catalogue.KINDS)
    assert makers == {"caveats.py"}
