import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastobs import InputError
from fastobs.tables import parse_table, read_table, write_table


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ["name", "dose_level"], ["note"])


@pytest.mark.parametrize(
    "content",
    [
        "name,dose_level\na,1.5\nb,-2\n",
        "\ufeffNAME;Dose Level\r\na;1,5\r\nb;-2\r\n",
        "dose_level\tname\r1.5\ta\r−2\tb",
        'The name and dose_level, by scan\n\nname,dose_level,,\n"a","1,5",,\n,,,\nb , -2\n\n',
        "sep=;\nname;dose_level\na;1,500\nname;dose_level\nb;-2,000\n",
        "name   dose_level\na      1.5\nb      -2e0\n",
        "name,dose_level,operator\na,1.5,Müller\nb,-2,\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    table = read(tmp_path, content)
    assert (table.text("name"), table.numbers("dose_level").tolist()) == (["a", "b"], [1.5, -2])
    assert "note" not in table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\nname,dose_level\n\na,1\nb,\n", "row 5: dose_level is missing"),
        ("name,dose_level\na,NaN\n", "row 2: dose_level 'NaN' is not a finite"),
        ("name,dose_level\na,1,5\n", "row 2: 3 cells"),
        ('name,dose_level\na,"1,234"\n', "row 2: .* decimals or thousands"),
        ("name;dose_level\na;1.5\nb;1,2\n", "row 3: .* decimals or thousands"),
        ("name,dose\na,1\n", "no column dose_level"),
        ("name,Name,dose_level\na,b,1\n", "rename one"),
        ("name,dose_level\n", "no rows"),
        ("\n", "empty"),
        ("name,dose_level\na,1\n".encode("utf-16"), "not UTF-8"),
        ('name,dose_level,note\na,1,"open\nb,2,\n', "row 2: .*quote"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).numbers("dose_level")


@given(st.text("=+-@';,\t\n\" a1", max_size=8).map(str.strip).filter(bool))
def test_text_stays_text_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, ["name", "value"], [[text, -0.1]], force=True)
    table = read_table(path, ["name", "value"])
    assert (table.text("name"), table.numbers("value")[0]) == ([text], -0.1)
    for separator in ",;\t":
        cells = [
            cell
            for row in csv.reader(path.read_text().splitlines(True), delimiter=separator)
            for cell in row
        ]
        assert not any(
            cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells if cell != "-0.1"
        )


CELLS = ["1", "-2.5e1", " 3 ", "nan", "1,5", "", "a", '"4"', '"a,b"', ' "c"', '"open', "#", "é"]


@given(
    st.sampled_from(",;\t "),
    st.lists(st.lists(st.sampled_from(CELLS[:3] * 9 + CELLS), min_size=2, max_size=4), max_size=2),
    st.sampled_from(["", "\n", "title\n\n", '"a long\ntitle"\n']),
)
@settings(max_examples=300)
def test_the_quick_way_reads_as_the_careful_one(separator, rows, above):
    text = above + "\n".join(map(separator.join, [["name", "value", "other"], *rows, "123"]))

    def outcome(numeric):
        try:
            table = parse_table(text, "a.csv", ["name", "value"], numeric=numeric)
            return table.text("name"), table.numbers("value").tolist(), list(table.rows)
        except InputError as error:
            return str(error)

    assert outcome("value") == outcome("")


def test_a_label_has_one_spelling(tmp_path):
    assert read(tmp_path, "name,dose_level\n1 12,1\n11 2,1\n").labels("name") == ["1 12", "11 2"]
    with pytest.raises(InputError, match="row 3: name 'scan1' looks like 'Scan 1'"):
        read(tmp_path, "name,dose_level\nScan 1,1\nscan1,1\n").labels("name")
