import ast
import subprocess
import sys
from pathlib import Path

import pytest

from fedextend import kernel_cache

PACKAGE = Path(kernel_cache.__file__).parent
OUTER = """
from fedextend.inner import inner
from fedextend.runtime import kernel

@kernel
def outer():
    return inner()
"""
INNER = """
from fedextend.constant import VALUE
from fedextend.runtime import kernel

@kernel
def inner():
    return VALUE
"""


def test_an_edit_recompiles_the_kernels_that_use_it_and_leaves_no_old_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    package = tmp_path / "fedextend"
    package.mkdir()
    for name in ("arrays", "errors", "kernel_cache", "options", "runtime"):
        (package / f"{name}.py").write_bytes((PACKAGE / f"{name}.py").read_bytes())

    def run_after_writing(**files):
        for name, text in files.items():
            (package / f"{name}.py").write_text(text)
        program = [sys.executable, "-B", "-c", "from fedextend.outer import outer; print(outer())"]
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=True)
        return int(done.stdout), "compiling" in done.stderr

    first = run_after_writing(__init__="", outer=OUTER, inner=INNER, constant="VALUE = 1")
    assert first == (1, True)
    assert run_after_writing(unrelated="VALUE = 3") == (1, False)
    (package / "__pycache__/removed.kernel-7.py311.nbi").touch()
    assert run_after_writing(constant="VALUE = 2") == (2, True)
    assert len(list(package.rglob("*.nbi"))) == len(list(package.rglob("*.nbc"))) == 2


def test_the_pattern_finds_the_imports_that_python_does():
    for file in PACKAGE.rglob("*.py"):
        modules = set()
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom):
                assert not node.level
                modules |= {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
            elif isinstance(node, ast.Import):
                modules |= {name.name for name in node.names}
        ours = (module for module in modules if module.startswith("fedextend"))
        files = {PACKAGE.parent / f"{module.replace('.', '/')}.py" for module in ours}
        assert set(filter(Path.exists, files)) <= kernel_cache._imports(file)


@pytest.mark.parametrize(
    ("edited", "recompiles"), [("scores/gaussian.py", True), ("cli/analysis.py", False)]
)
def test_a_search_is_compiled_again_with_any_score_that_it_may_be_given(
    monkeypatch, edited, recompiles
):
    digest, source = kernel_cache.code_digest.__wrapped__, kernel_cache._source
    before = digest(PACKAGE / "search/order/moves.py")
    monkeypatch.setattr(
        kernel_cache, "_source", lambda file: source(file) + b"#" * (file == PACKAGE / edited)
    )
    assert (digest(PACKAGE / "search/order/moves.py") != before) == recompiles
