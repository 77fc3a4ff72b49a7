import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastobs import InputError
from fastobs.tables import read_table, write_table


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
