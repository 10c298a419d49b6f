import pytest

from polyplus.bench.tables import Figure, Table, publish
from polyplus.errors import PolyplusError

TABLE = Table([{"Name": "a", "Count": 1200, "Share": Figure(0.5, ".0%")}], chart="Share")


@pytest.mark.parametrize("old", ["", "| old |\n"])
def test_only_the_named_block_is_rewritten(old, tmp_path):
    rest = "<!-- end -->\nText.\n<!-- bench two -->\n<!-- end -->\n"
    page = tmp_path / "page.md"
    page.write_text(f"<!-- bench one -->\n{old}{rest}")
    publish("one", TABLE, tmp_path)
    table = "| Name | Count | Share |\n| --- | --: | --: |\n| a | 1,200 | 50% |\n"
    assert page.read_text() == f"<!-- bench one -->\n{table}\n![Share](one.svg)\n{rest}"
    assert "50%" in (tmp_path / "one.svg").read_text()


def test_docs_without_the_block_are_refused(tmp_path):
    with pytest.raises(PolyplusError, match="bench one"):
        publish("one", TABLE, tmp_path)
