"""The words of table headers, in the languages of common survey and spreadsheet software."""

import re

from mfn3d.data.coordinate_system import METERS_PER_UNIT
from mfn3d.io.pointclouds.columns import remove_accents


def split_words(text: str) -> list[str]:
    """Split at punctuation, digits and camel case, and remove case and accents."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=坐标|坐標|座標|좌표)", " ", remove_accents(text)).replace(
        "°", " deg "
    )
    return re.findall(r"(?:[^\W\d_]|\ufffd)+|\d+", text.casefold())


# In order of preference, for a table that has several of them.
AXIS_WORDS = {
    "x": split_words(
        "x х xcoord easting eastings east rechtswert ostwert rechts rw ost est este leste oost øst östlig "
        "itä wschód východ kelet doğu sağa восток схід 东 東 동 横 橫 abscisse e"
    ),
    "y": split_words(
        "y у ycoord northing northings north hochwert nordwert hoch hw nord norte noord norr nordlig "
        "pohjoinen północ sever észak kuzey yukarı север північ 北 북 纵 縱 ordonnée n"
    ),
    "z": split_words(
        "z zcoord elevation elev el rl level height ht h altitude alt höhe hoehe hauteur cote cota altura "
        "altitud elevación elevação quota altezza hoogte höjd høyde højde kote korkeus wysokość rzędna "
        "výška magasság kot yükseklik высота отметка висота 高程 高度 標高 高さ 높이 표고 "
        "up depth tiefe value"
    ),
}
LONGITUDE_WORDS = split_words(
    "longitude lon long lng länge laenge längengrad longitud longitudine lengtegraad долгота 经度 経度 경도"
)
LATITUDE_WORDS = split_words(
    "latitude lat breite breitengrad latitud latitudine breedtegraad широта 纬度 緯度 위도"
)
# Words that qualify a coordinate's name without changing its meaning.
FILLER_WORDS = set(
    split_words(
        "coord coords coordinate coordinates koordinate coordonnée coordenada coordinata координата "
        "坐标 坐標 座標 좌표 pos position point axis utm grid in en us survey"
    )
)
# The labels of a spreadsheet's summary rows.
TOTAL_WORDS = set(
    split_words(
        "total totals subtotal sum summe gesamt gesamtergebnis somme suma soma somma totale totaal summa "
        "razem celkem итого всего сумма 合计 总计 合計 합계"
    )
)
STATISTIC_WORDS = set(
    split_words(
        "mean average avg median min max minimum maximum std stdev count range mittel mittelwert "
        "durchschnitt anzahl moyenne media promedio gemiddelde среднее 平均"
    )
)

DEGREE_WORDS = split_words("deg degree degrees grad degrés grados")
US_SURVEY_FOOT = 1200 / 3937  # meters
_UNIT_SPELLINGS = {
    "mm": "mm millimeter millimeters millimetre millimetres мм 毫米",
    "cm": "cm centimeter centimeters centimetre centimetres см",
    "m": "m meter meters metre metres metro metros metri м 米",
    "km": "km kilometer kilometers kilometre kilometres км",
    "in": "inch inches zoll",
    "ft": "ft ift foot feet",
}
UNIT_LENGTHS = {
    word: METERS_PER_UNIT[unit] for unit, words in _UNIT_SPELLINGS.items() for word in split_words(words)
}
UNIT_LENGTHS |= dict.fromkeys(split_words("usft ftus sft"), US_SURVEY_FOOT)
UNIT_LENGTHS |= dict.fromkeys(split_words("µm um micron microns micrometer micrometre"), 1e-6)
UNIT_LENGTHS |= dict.fromkeys(split_words("yd yard yards"), 0.9144) | {"dm": 0.1, "nm": 1e-9}


def find_word_rank(word: str, vocabulary: list[str]) -> int | None:
    """The index of `word` in `vocabulary`. An undecodable letter, as in `H\ufffdhe`, matches any."""
    if "\ufffd" not in word or len(word.replace("\ufffd", "")) < 2:
        return vocabulary.index(word) if word in vocabulary else None
    for rank, entry in enumerate(vocabulary):
        if len(entry) == len(word) and all(
            letter in (expected, "\ufffd") for letter, expected in zip(word, entry, strict=True)
        ):
            return rank
    return None


def find_unit_length(text: str) -> float | None:
    """The length in meters of the last unit that `text` names, as in `X (feet)`, `x_mm` or `X in m`."""
    words = split_words(text)
    if words[-1:] == ["in"]:
        return METERS_PER_UNIT["in"]
    length = next((UNIT_LENGTHS[word] for word in reversed(words) if word in UNIT_LENGTHS), None)
    is_survey_foot = length == METERS_PER_UNIT["ft"] and not {"us", "survey"}.isdisjoint(words)
    return US_SURVEY_FOOT if is_survey_foot else length
