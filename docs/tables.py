"""Fills the manual's tables of queries, stops and caveats from the code, as mkdocs builds it.

`python docs/tables.py` prints them.
"""

import itertools

from fedextend.catalogue import KINDS
from fedextend.protocol.parts import all_parts


def _table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def queries() -> str:
    rows = []
    for name, part in sorted(all_parts().items(), key=lambda item: (item[1].kind, item[0])):
        kind = f"`{part.kind}`" if part.kind else "not a sum"
        rows.append([f"`{name}`", kind, part.sends, part.alone, part.together])
    return _table(["Query", "Policy kind", "Sends", "From one answer", "From many"], rows)


def stops() -> str:
    rows = [[kind.meaning, kind.remedy] for kind in KINDS.values() if kind.harms]
    return _table(["A fit stops if", "Do"], rows)


def caveats() -> str:
    rows = []
    shown = (kind for kind in KINDS.values() if kind.topic and not kind.harms)
    for topic, kinds in itertools.groupby(shown, lambda kind: kind.topic):
        for place, kind in enumerate(kinds):
            title = "" if place else topic.title
            rows.append([title, f"`{kind.name}`", kind.meaning, kind.remedy])
    return _table(["Topic", "Kind", "Means", "Do"], rows)


TABLES = queries, stops, caveats


def on_page_markdown(markdown: str, **_: object) -> str:
    for table in TABLES:
        markdown = markdown.replace(f"<!-- {table.__name__} -->", table())
    return markdown


if __name__ == "__main__":
    print(*(table() for table in TABLES), sep="\n\n")
