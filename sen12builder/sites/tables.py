"""Reads features from the rows of a table, in text or in a spreadsheet."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import shapely

from sen12builder.errors import InputError
from sen12builder.sites import coordinates
from sen12builder.sites.columns import WKT, find_columns, holds_shapes, shape_column
from sen12builder.sites.coordinates import AXES, Axis
from sen12builder.sites.headers import Name, coordinate_pair, parse_header, with_sides_above
from sen12builder.sites.hemispheres import hemisphere_signs
from sen12builder.sites.numbers import decimal_mark, plain_number, typed
from sen12builder.sites.raw import RawFeature

HEADER_WITHIN_ROWS = 20
_SEPARATORS = ",;\t|"
# A polygon in WKT is far longer than the csv module's own limit.
_MAX_CELL_CHARACTERS = 2**30
_WIDEST_DEGREES = 360


@dataclass(frozen=True)
class Row:
    """A row's cells. A text file's `lines` are those that it was read from."""

    label: str
    cells: list[Any]
    lines: Sequence[str] = ()


class Table:
    """A header, and the rows below it. A text file has a `separator`."""

    def __init__(self, names: Sequence[Name], rows: Iterable[Row], separator: str = "") -> None:
        self._names = [name.text for name in names]
        self._keys = _numbered_if_repeated(self._names)
        self._separator = separator
        header = _lower_texts(self._names)
        self._rows = [row for row in rows if _is_filled(row.cells) and _lower_texts(row.cells) != header]
        self._columns = find_columns(names, [self._padded(row) for row in self._rows])
        self._decimal_mark = decimal_mark(cell for row in self._rows for cell in row.cells)
        if separator == ";" and self._decimal_mark == ".":
            # Semicolons go with decimal commas, so the table may have both marks.
            self._decimal_mark = None
        self._systems: dict[str, Any] = {}

    @classmethod
    def of_text(cls, text: str) -> "Table | None":
        """The table in a text, if it has one that names places. Titles may stand above its header."""
        csv.field_size_limit(_MAX_CELL_CHARACTERS)
        lines = io.StringIO(text, newline="").readlines()
        for number, line in enumerate(lines[:HEADER_WITHIN_ROWS]):
            # The separator that parts a line most often is its own.
            splits = {separator: next(_records([line], separator)) for separator in _SEPARATORS}
            for separator in sorted(splits, key=lambda separator: -len(splits[separator])):
                above = next(_records([lines[number - 1]], separator)) if number else []
                names = parse_header(with_sides_above([name.strip() for name in splits[separator]], above))
                if _is_header(names, _text_rows(lines, number + 1, separator)):
                    return cls(names, _text_rows(lines, number + 1, separator), separator)
        return None

    @classmethod
    def of_sheet(cls, sheet: Sequence[Sequence[Any]]) -> "Table | None":
        """The same for the cells of a spreadsheet."""
        texts = [[str(_cell(cell)) for cell in cells] for cells in sheet[:HEADER_WITHIN_ROWS]]
        for number, header in enumerate(texts):
            names = parse_header(with_sides_above(header, texts[number - 1] if number else []))
            if _is_header(names, _sheet_rows(sheet, number + 1)):
                return cls(names, _sheet_rows(sheet, number + 1))
        return None

    def features(self) -> Iterator[RawFeature]:
        """One for each row."""
        for row in self._rows:
            self._require_one_row(row)
            try:
                feature = self._feature(row)
            except InputError as error:
                if "".join(row.lines).count('"') % 2 and len(row.cells) < len(self._names):
                    raise self._unclosed_quote(row) from None
                raise InputError(f"{row.label}: {error}") from None
            if row is self._rows[-1] and {"total", "sum"} & set(_lower_texts(row.cells)):
                raise InputError(
                    f"{row.label} looks like a row of totals, not a place. Remove it, or rename the place."
                )
            yield feature

    def _require_one_row(self, row: Row) -> None:
        if len(row.lines) > 1 and sum(map(self._looks_like_a_row, row.lines)) > 1:
            raise self._unclosed_quote(row)
        if self._separator and _is_filled(row.cells[len(self._names) :]):
            raise InputError(f"{row.label} has more cells than the header. Quote any that hold {self._separator!r}.")

    def _looks_like_a_row(self, line: str) -> bool:
        """Whether a line has a place of its own, if its quotes count for nothing."""
        if self._columns.shape is not None:
            return self._separator in line and bool(WKT.search(line))
        cells = line.replace('"', "").split(self._separator) + [""] * len(self._names)
        try:
            for axis, own in self._columns.coordinates.items():
                number, _ = coordinates.degrees(cells[own.column], axis)
                if abs(number) > _WIDEST_DEGREES and self._columns.crs is None:
                    return False
        except InputError:
            return False
        return True

    def _padded(self, row: Row) -> list[Any]:
        return row.cells + [""] * (len(self._names) - len(row.cells))

    @staticmethod
    def _unclosed_quote(row: Row) -> InputError:
        return InputError(f'{row.label} opens a quote (") that it does not close. Close or remove it.')

    def _feature(self, row: Row) -> RawFeature:
        cells = self._padded(row)
        columns = self._columns
        stated = "" if columns.crs is None else cells[columns.crs]
        if columns.shape is not None:
            geometry, crs = self._shape(cells[columns.shape])
            return RawFeature(row.label, geometry, self._properties(cells, {columns.shape}), crs or self._crs(stated))
        place = {own.column for own in columns.coordinates.values()}
        # Beside an epsg they stay among the properties, where a `size` makes them a site's corner.
        properties = self._properties(cells, place if stated == "" else set())
        may_be_degrees = all(abs(plain_number(cells[column]) or 0) <= _WIDEST_DEGREES for column in place)
        if may_be_degrees and not columns.is_planar:
            # A system that is projected, or unknown, is that of other columns.
            crs = self._known_crs(stated)
            crs = crs if crs and crs.is_geographic else None
        else:
            crs = self._crs(stated)
        if crs is None or crs.is_geographic:
            return RawFeature(row.label, shapely.Point([self._degrees(cells, axis) for axis in AXES]), properties, crs)
        x, y = (self._metres(cells, axis) for axis in AXES)
        if max(abs(x), abs(y)) <= _WIDEST_DEGREES:
            raise InputError(f"{x:g} and {y:g} look like degrees, but its CRS, {stated}, is projected. Correct that.")
        return RawFeature(row.label, shapely.Point(x, y), properties, crs)

    def _crs(self, cell: Any) -> Any:
        crs = self._known_crs(cell)
        if crs is None and cell != "":
            raise InputError(f"its CRS, {str(cell)!r}, is not known. Give an EPSG code, such as 32631.")
        return crs

    def _known_crs(self, cell: Any) -> Any:
        text = str(cell).removesuffix(".0")
        if text not in self._systems:
            self._systems[text] = _horizontal_crs(text) if text else None
        return self._systems[text]

    def _shape(self, cell: Any) -> tuple[Any, Any]:
        """A geometry in WKT or GeoJSON, and the CRS that PostGIS writes before it."""
        srid, _, text = str(cell).rpartition(";")
        parse = shapely.from_geojson if text.startswith("{") else shapely.from_wkt
        geometry = parse(text, on_invalid="ignore")
        if geometry is None:
            raise InputError(f"{text[:40]!r} is not a geometry. Write WKT, such as POINT (6.96 50.94), in quotes.")
        return geometry, self._crs(srid.upper().removeprefix("SRID="))

    def _metres(self, cells: Sequence[Any], axis: Axis) -> float:
        column = self._columns.coordinates[axis].column
        try:
            return coordinates.metres(cells[column])
        except InputError as error:
            raise InputError(f"{self._names[column]} {error}") from None

    def _degrees(self, cells: Sequence[Any], axis: Axis) -> float:
        own = self._columns.coordinates[axis]
        try:
            number, sign = coordinates.degrees(cells[own.column], axis)
            if plain_number(cells[own.column]) is not None:
                number = self._with_minutes(number, cells, axis)
            if sign := self._hemisphere(cells, axis) or sign:
                return coordinates.in_hemisphere(number, sign)
            if own.sign < 0 and number < 0:
                raise InputError(f"is {number:g}, a minus on top of its name's hemisphere. Remove one of the two.")
            return own.sign * number
        except InputError as error:
            raise InputError(f"{self._names[own.column]} {error}") from None

    def _with_minutes(self, number: float, cells: Sequence[Any], axis: Axis) -> float:
        own = self._columns.coordinates[axis]
        if own.has_packed_minutes:
            raise InputError(f"is {number:g}, with minutes in it by its name. Write it as 47°18'30\", or as decimals.")
        parts = [cells[column] if column is not None else "" for column in (own.minutes, own.seconds)]
        numbers = [plain_number(str(part).rstrip("'\"") or 0) for part in parts]
        if None in numbers:
            raise InputError(f"has the minutes and seconds {parts}, which are not numbers. Correct them.")
        return coordinates.with_minutes(number, *numbers)

    def _hemisphere(self, cells: Sequence[Any], axis: Axis) -> int | None:
        """The sign that a column of hemispheres gives this axis."""
        own = self._columns.coordinates[axis]
        if own.hemisphere is None:
            return None
        signs = hemisphere_signs(cells[own.hemisphere])
        if signs is None and own.is_signed:
            return None
        if signs is None:
            raise InputError(
                f"is beside the hemisphere {cells[own.hemisphere]!r} in the column {self._names[own.hemisphere]!r}. "
                "Write N, S, E or W there, or rename that column if it holds something else."
            )
        sign = signs.get(axis)
        if sign == 0:
            raise InputError("is beside the hemisphere O, which is east or west by the language. Write E or W.")
        return sign

    def _properties(self, cells: Sequence[Any], left_out: set[int]) -> dict[str, Any]:
        return {
            name: cell if name.lower() == "name" else typed(cell, self._decimal_mark)
            for column, (name, cell) in enumerate(zip(self._keys, cells, strict=False))
            if name and cell != "" and column not in left_out
        }


def _is_header(names: Sequence[Name], below: Iterable[Row]) -> bool:
    """A title may also say "geometry", but has none below it."""
    if coordinate_pair(names):
        return True
    column = shape_column(names)
    first_rows = (row.cells for row in itertools.islice(below, HEADER_WITHIN_ROWS))
    return column is not None and holds_shapes(column, first_rows)


def _numbered_if_repeated(names: Sequence[str]) -> list[str]:
    """A second column `crop` becomes `crop_2`."""
    seen = Counter[str]()
    keys = []
    for name in names:
        seen[name] += 1
        keys.append(f"{name}_{seen[name]}" if name and seen[name] > 1 else name)
    return keys


def _horizontal_crs(text: str) -> Any:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS.from_user_input(int(text) if text.isdecimal() else text)
    except CRSError:
        return None
    return crs if crs.is_geographic or crs.is_projected else None


def _sheet_rows(sheet: Sequence[Sequence[Any]], first: int) -> Iterator[Row]:
    for number, cells in enumerate(itertools.islice(sheet, first, None), first + 1):
        yield Row(f"row {number}", list(map(_cell, cells)))


def _records(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _text_rows(lines: Sequence[str], first: int, separator: str) -> Iterator[Row]:
    records = _records(itertools.islice(lines, first, None), separator)
    start = first
    for cells in records:
        stop = first + records.line_num
        yield Row(f"line {start + 1}", [cell.strip() for cell in cells], lines[start:stop])
        start = stop


def _cell(value: Any) -> Any:
    """A spreadsheet holds every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _is_filled(cells: Sequence[Any]) -> bool:
    return any(cell != "" for cell in cells)


def _lower_texts(cells: Sequence[Any]) -> list[str]:
    return [str(cell).lower() for cell in cells]
