import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_files import write_file

from mfn3d.core.errors import InputError
from mfn3d.io.scans import read_scan

# Three decimals and three digits, so that no number shows by itself what its mark means.
SURVEY = (
    np.random.default_rng(0).integers([100_000, 200_000, 10_000], [120_000, 230_000, 15_000], (30, 3)) / 1000
)


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="a.txt", columns=None):
        return read_scan(write_file(tmp_path / name, text), columns)

    return read


def format_lines(tables, delimiter=" "):
    return [delimiter.join(f"{value:.9g}" for value in row) for row in np.column_stack(tables)]


def format_survey(template, points=SURVEY, decimal_mark="."):
    """Fill `template` for each point. `n` counts the rows, `id` has gaps, and `station` repeats."""
    lines = []
    for n, point in enumerate(points):
        x, y, z = (f"{value:.3f}".replace(".", decimal_mark) for value in point)
        lines.append(template.format(x=x, y=y, z=z, n=n, id=1001 + 3 * n + n % 3, station=1 + n // 10) + "\n")
    return "".join(lines)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    delimiter=st.sampled_from([" ", "   ", "\t", ",", " , ", ", ", ";", "|"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from([[], ["Hall 2, scanned 3 May 2024 in 12 passes", ""], ["# 1 2 3"], ["```csv"]]),
    names=st.sampled_from([None, "x y z red green blue", "//X Y Z R G B", '"X" "Y" "Z" "R" "G" "B"']),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    has_decimal_commas=st.booleans(),
    has_trailing_delimiter=st.booleans(),
)
def test_table_reads_the_same_however_it_was_saved(
    tmp_path_factory,
    cloud,
    delimiter,
    line_ending,
    title,
    names,
    encoding,
    has_decimal_commas,
    has_trailing_delimiter,
):
    rows = [
        line + delimiter * has_trailing_delimiter
        for line in format_lines([cloud.points, cloud.colors], delimiter)
    ]
    if has_decimal_commas and delimiter != ",":
        rows = [row.replace(".", ",") for row in rows]
    header = [] if names is None else [delimiter.join(names.split())]
    data = line_ending.join(title + header + rows).encode(encoding)
    scan = read_scan(write_file(tmp_path_factory.getbasetemp() / "a.txt", data))
    assert np.array_equal(scan.points, cloud.points)
    assert np.array_equal(scan.colors, cloud.colors)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{id},{x},{y},{z},TOPO"),
        ("", "{id} {x} {y} {z} TOP OF KERB {n}"),
        ("", "1700000{id}.25 {x} {y} {z}"),
        ("", "Station {station}\t{x}\t{y}\t{z}"),
        ("", "Station {station} {x} {y} {z}"),
        ("", "Station {station}, {x}, {y}, {z}"),
        ("", '"Station {station}" {x} {y} {z}'),
        ("", "#{n},{x},{y},{z}"),
        ("", "{x} {y} {z}\t10\t20\t30"),
        ("", "{x},{y},{z} 10 20 30"),
        ("", "{x} {y} {z} # point {n}"),
        ("", "| {x} | {y} | {z} |"),
        ("V1,V2,V3", "{x},{y},{z}"),
        ("name,x,y,z", "#{n},{x},{y},{z}"),
        ("#,x,y,z", "{n},{x},{y},{z}"),
        ('"x" "y" "z"', '"{n}" {x} {y} {z}'),
        ("id,Northing,Easting,RL", "{id},{y},{x},{z}"),
        ("Point ID N E H Code", "{id} {y} {x} {z} TOPO"),
        ("P,N,E,Z,D", '{id},{y},{x},{z},"two\nlines, and 1, 2, 3"'),
        ("P,N,E,Z,D", '{id},{y},{x},{z},"'),
        ("P,N,E,Z,D", '{id},{y},{x},{z},"unclosed'),
        ("x,y,z,method", "{x},{y},{z},average"),
        ("x,y,z\n-,-,-", "{x},{y},{z}"),
        ("name x y z", "Station {station} {x} {y} {z}"),
        ("name,x,y,z", "Pole # {n},{x},{y},{z}"),
        ("id;Yw;Xw;Zw", "{id};{y};{x};{z}"),
        ("Project,Hall\nOrigin,500000,5400000,100\n\nid,x,y,z", "{id},{x},{y},{z}"),
        ("Punkt;Hochwert;Rechtswert;Höhe", "{id};{y};{x};{z}"),
        ("Nº;Norte;Este;Cota", "{id};{y};{x};{z}"),
        ("点号,北坐标,东坐标,高程", "{id},{y},{x},{z}"),
        ("№;Север;Восток;Отметка", "{id};{y};{x};{z}"),
        ("Z-Koordinate;Y-Koordinate;X-Koordinate", "{z};{y};{x}"),
        ("X (Northing),Y (Easting),Z", "{y},{x},{z}"),
        ("Lat,Lon,Northing,Easting,Height", "48.1,9.2,{y},{x},{z}"),
        ("Date,Points:0,Points:1,Points:2", "31.01.2024,{x},{y},{z}"),
        ("# z up, y north, x east", "{x},{y},{z}"),
        ("# columns: y x z", "{y} {x} {z}"),
    ],
)
def test_survey_layouts_give_the_same_points(read_text, header, template):
    assert np.array_equal(read_text(f"{header}\n{format_survey(template)}").points, SURVEY)


def test_descriptions_may_have_any_number_of_words(read_text):
    text = format_survey("{id} {x} {y} {z} POLE {n}").replace("POLE 1", "TOP OF KERB ").replace("POLE 7", "")
    assert np.array_equal(read_text(text).points, SURVEY)


def test_header_in_a_windows_code_page_is_understood(read_text):
    text = "Nr;Hochwert;Rechtswert;Höhe\n" + format_survey("{id};{y};{x};{z}", decimal_mark=",")
    assert np.array_equal(read_text(text.encode("cp1252")).points, SURVEY)


@pytest.mark.parametrize("delimiter", [" ", ", ", "\t", ";"])
def test_decimal_commas_are_read(read_text, delimiter):
    text = format_survey(delimiter.join(["{x}", "{y}", "{z}"]), decimal_mark=",")
    assert np.array_equal(read_text(text).points, SURVEY)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x,y,z\n"1,127","2,080","102"\n"998","2,243","145"', [[1127, 2080, 102], [998, 2243, 145]]),
        ('"1,127.5","5,400,080.25",2\n998.5,"5,400,081",3', [[1127.5, 5400080.25, 2], [998.5, 5400081, 3]]),
        ("1.127,5;2.080;−2\n998,5;2.243;3", [[1127.5, 2080, -2], [998.5, 2243, 3]]),
        ("1\u202f127,5 2\u00a0080,5 2", [[1127.5, 2080.5, 2]]),
        ("1'127.5\t2 080.5\t2", [[1127.5, 2080.5, 2]]),
        ("118,216;1 095 046,370;1,297", [[118.216, 1095046.37, 1.297]]),
        ('"1,5","2,25",3', [[1.5, 2.25, 3]]),
        ("1.5D+02 ２ 3", [[150, 2, 3]]),
    ],
)
def test_number_formats_are_read(read_text, text, expected):
    assert read_text(text).points.tolist() == expected


@pytest.mark.parametrize(
    "footer",
    [
        "Total,{},{},{}",
        "Összesen,{},{},{}\nÁtlag,110,215,12",
        ",{},{},{}",
        "Mean,110,215,12\nMax,120,230,15\nCount,30,30,30",
        "End",
    ],
)
def test_summary_rows_are_no_points(read_text, footer):
    text = "name,x,y,z\n" + format_survey("P{n},{x},{y},{z}") + footer.format(*SURVEY.sum(axis=0).round(2))
    assert np.array_equal(read_text(text).points, SURVEY)


def test_comments_subtotals_and_repeated_headers_between_rows_are_skipped(read_text):
    rows = format_survey("P{n},{x},{y},{z}")
    text = f"id,x,y,z\n{rows}# P9,1,2,3\nWall total,7,8,9\nSecond floor\nid,x,y,z\n{rows}"
    assert np.array_equal(read_text(text).points, np.vstack([SURVEY, SURVEY]))


def test_layout_is_decided_from_the_whole_file(read_text):
    points = np.random.default_rng(0).integers(1, 999, (20_000, 3)).astype(float)
    points[9000:] += 0.5
    text = "\n".join(format_lines([points], ";")).replace(".", ",")
    assert np.array_equal(read_text(text).points, points)
    with pytest.raises(InputError, match="line 20001 has 'x'"):
        read_text(text + "\n1;x;3")


@pytest.mark.parametrize("order", ["pn", "pc", "pnc", "pcn", "pic", "pci", "pi", "picn", "#pc"])
def test_unnamed_attributes_are_inferred_from_their_values(tmp_path, read_text, cloud, order):
    intensity = np.random.default_rng(1).integers(0, 255, 40)
    tables = {"p": cloud.points, "n": cloud.normals, "c": cloud.colors, "i": intensity, "#": np.arange(40)}
    tables = [tables[letter] for letter in order]
    np.save(tmp_path / "a.npy", np.column_stack(tables))
    for scan in (read_text("\n".join(format_lines(tables))), read_scan(tmp_path / "a.npy")):
        assert np.array_equal(scan.points, cloud.points)
        assert np.array_equal(scan.normals, cloud.normals if "n" in order else None)
        assert np.array_equal(scan.colors, cloud.colors if "c" in order else None)


def test_extension_tells_pure_red_from_a_normal(read_text):
    assert read_text("1 2 3 1 0 0\n", "a.xyzrgb").colors.tolist() == [[255, 0, 0]]


def test_empty_cells_are_missing_values(read_text):
    scan = read_text('Name,Northing,Easting,Elevation\n"a, b",2,1,3\nc,5,4,6\n,,,\nd,,7,8\n')
    assert np.array_equal(scan.points, [[1, 2, 3], [4, 5, 6], [7, np.nan, 8]], equal_nan=True)


@pytest.mark.parametrize(
    ("header", "unit", "z_scale"),
    [
        ("x (mm),y (mm),z (mm)", 0.001, 1),
        ("X [Feet],Y [Feet],Z [Feet]", 0.3048, 1),
        ("Easting (US survey feet),Northing (ftUS),Elevation (usft)", 1200 / 3937, 1),
        ("x_cm,y_cm,z_cm", 0.01, 1),
        ("X in m,Y in m,Z in m", 1, 1),
        ("x（in）,y（in）,z（in）", 0.0254, 1),
        ("x,y,z\nmm,mm,mm", 0.001, 1),
        ("# Units: millimeters\nx,y,z", 0.001, 1),
        ("x (m),y (m),z (ft)", 1, 0.3048),
        ("x,y,z", None, 1),
    ],
)
def test_header_gives_the_unit(read_text, header, unit, z_scale):
    scan = read_text(f"{header}\n" + format_survey("{x},{y},{z}"))
    assert scan.placement.metres_per_unit == unit
    assert np.allclose(scan.points, SURVEY * [1, 1, z_scale])


def test_column_numbers_are_a_header_only_above_floats(read_text):
    assert read_text("0,1,2\n3.0,4.0,5.0\n").points.tolist() == [[3, 4, 5]]
    assert read_text("0,1,2\n3,4,5\n").points.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_pts_blocks_are_joined_and_their_counts_are_checked(read_text):
    block = "2\n1 2 3 -900 10 20 30\n4 5 6 -800 40 50 60\n"
    assert read_text(block * 2, "a.pts").colors.tolist() == [[10, 20, 30], [40, 50, 60]] * 2
    with pytest.raises(InputError, match="5 rows, and has 4"):
        read_text(block + "3" + block[1:], "a.pts")


@pytest.mark.parametrize(
    ("header", "template", "offset"),
    [
        ("", "{station},{x},{y},{z}", 0),
        ("", "{station} {n} {x} {y} {z}", 0),
        ("", "{id}.5 {x} {y} {z}", 0),
        ("", "{id},{y},{x},{z}", [500_000, 5_400_000, 0]),
        ("Titik Utara Timur Tinggi", "{id} {y} {x} {z}", 0),
        ("Titik,Utara,Timur,Tinggi", "{id},{y},{x},{z}", 0),
    ],
)
def test_ambiguous_table_names_two_readings_of_which_one_is_right(read_text, header, template, offset):
    text = f"{header}\n{format_survey(template, SURVEY + offset)}"
    with pytest.raises(InputError, match="ambiguous") as error:
        read_text(text)
    readings = re.findall(r"--columns ([-,\w]+)", str(error.value))
    is_right = [np.allclose(read_text(text, columns=reading).points, SURVEY + offset) for reading in readings]
    assert sorted(is_right) == [False, True]


def test_columns_option_overrides_a_header_and_keeps_its_unit(read_text):
    scan = read_text("id,x (mm),y (mm),z (mm),a,b,c\nP,1,2,3,9,8,7\n", columns="-, Y, X, z, blue, g, r")
    assert (scan.points.tolist(), scan.colors.tolist()) == ([[2, 1, 3]], [[7, 8, 9]])
    assert scan.placement.metres_per_unit == 0.001


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("x,y", "lacks z"),
        ("x,x,z", "x twice"),
        ("x,y,h", "unknown name 'h'"),
        ("x,y,z,r", "lacks g"),
        ("-,-,x,y,z", "there are 4"),
    ],
)
def test_invalid_columns_option_is_refused(read_text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_text("1 2 3 4\n", columns=columns)


def test_degrees_are_recognized_by_their_values_unless_columns_are_given(read_text):
    points = SURVEY / [1e5, 1e5, 1] + [9.18, 48.78, 0]
    text = "x y z\n" + "\n".join(format_lines([points]))
    with pytest.raises(InputError, match="longitude and latitude"):
        read_text(text)
    assert np.allclose(read_text(text, columns="x,y,z").points, points)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 4\n4 5 6\n7 8", "line 3 has 2 values"),
        ("1,2,4\n4,5,6\n7,8,", "line 3 has 2 values"),
        ("1 2 4\n4 5 6\n7 8 9 10\n", "line 3 has 4 values"),
        ("1 2 4x\n4 5 6\n7 8 9\n", "line 1 has '4x'"),
        ("1.5;2.5;3.5\n1,234;2;3\n", "line 2 has '1,234'"),
        ("1.5;2.5;3.5\n4.5;5.5;6.5\n1,5;2;3\n", "line 3 has '1,5'"),
        ("x,y,z\n#DIV/0!,2,3\n4,5,6\n7,8,9\n", "line 2 has '#DIV/0!'"),
        ("1.5 m,2.5,3.5,4.5\n", "line 1 has '1.5 m'"),
        ("(1.5, 2.5, 3.5, 10, 20, 30)\n", r"line 1 has '\(1.5'"),
        ("x,y,z\n1,5,2,5,3,5\n", "decimal marks"),
        (format_survey("{x},{y},{z}", decimal_mark=","), "decimal marks or thousands separators"),
        ("1,127\t2,080\t102\n", "decimal mark or a thousands separator"),
        ('"1,127"\t"2,080"\t"1,102"\n', "decimal mark or a thousands separator"),
        ("1 017.5 2 071.5 9\n", "decimal marks or thousands separators"),
        ("1.127;2.080;102\n", "decimal mark or a thousands separator"),
        ("x,y,z\n1,2,3\nz,y,x\n3,2,1\n", "line 3 is a header that differs"),
        ("x,y,time\n1,2,3\n", "no column is named z.*--columns"),
        ("X1,Y1,Z1,X2,Y2,Z2\n1,2,3,4,5,6\n", "may both be x.*--columns"),
        ("lat,lon,alt\n51.1,0.2,30\n", "not lengths"),
        ("Breite;Länge;Höhe\n51,1;0,2;30\n", "not lengths"),
        ("x (°),y (°),z (m)\n51.1,0.2,30\n", "not lengths"),
        ("x,y\n1,2\n", "three or more"),
        ("1\0 \0002\0", "UTF-8"),
        ("1.5 " * 40, "40 unnamed columns, and the limit is 32"),
        ("1 2 3\n" + "1.5 " * 20_000, "line 2 is longer than the limit of 65,536"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_table_is_refused_with_the_cause(read_text, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.sampled_from([("a.csv", "x,y,z\n1,2,3\n4,5,6\n"), ("a.pts", "2\n1 2 3 4\n5 6 7 8\n")]),
    st.lists(st.tuples(st.integers(0, 90), st.text('019 ,;.-"\n\tex#', max_size=4)), min_size=1, max_size=4),
)
def test_corrupt_table_gives_points_or_an_error_with_its_name(tmp_path_factory, example, edits):
    name, text = example
    for offset, replacement in edits:
        index = offset % len(text)
        text = text[:index] + replacement + text[index + 1 :]
    try:
        is_handled = read_scan(write_file(tmp_path_factory.getbasetemp() / name, text)).points.shape[1] == 3
    except InputError as error:
        is_handled = name in str(error)
    assert is_handled
