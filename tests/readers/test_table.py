import pytest

from fabopt import InputError
from fabopt.readers.tables.table import read_table


def table(tmp_path, text, required=("name", "time_s")):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", required)


@pytest.mark.parametrize("required", [(), ("name", "time_s")])
@pytest.mark.parametrize(
    "text",
    [
        "name,time_s\na,1.125\nb,2048\n",
        "\ufeffRuns, March\r\n\r\n Name ;Time (s)\r\na;1,125\r\n;\r\nb;2.048,0\r\n",
        'Runs,\nNAME,Time-S\n"a", 1.125\nNAME,Time-S\nb,"2,048.0"',
        "name\ttime_s\na\t1.125\nb\t2 048.0\n",
    ],
)
def test_ordinary_variants_read_alike(tmp_path, text, required):
    rows = table(tmp_path, text, required)
    assert [(row.text("name"), row.number("time_s")) for row in rows] == [("a", 1.125), ("b", 2048)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,time_s\n\na,"1,125"\n', "line 3, column time_s: '1,125' is ambiguous"),
        ("name,time_s\na,NaN\n", "not a number"),
        ("name,time_s\na,1,5\n", "3 cells under 2 headers"),
        ("name,time\na,1\n", r"lacks the columns time_s \(is it time\?\)"),
        ("name,time_s,Time S\na,1,2\n", "two columns"),
        ('name,time_s\n"a,1\nb,2\n', "line 2.*quotation marks"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        [row.number("time_s") for row in table(tmp_path, text)]


def test_a_column_reads_as_its_rows_do(tmp_path):
    rows = table(tmp_path, "name,,time_s\na,x,1\nb\nname,,time_s\nc,,3,,\n")
    assert rows.column_texts("time_s") == [row.text("time_s") for row in rows] == ["1", "", "3"]
    assert rows.column_texts("absent") == rows.column_texts("") == [""] * 3
