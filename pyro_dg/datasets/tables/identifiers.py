"""What a column's name, and the look of its values, suggest about who or what it identifies."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import mean

_PEOPLE = (
    "patient|subject|subj|participant|person|proband|volunteer|respondent|individual|donor"
    "|user|wearer|writer|athlete"
    "|teilnehmer|versuchsperson|paciente?|paziente|pacjent|pasient|potilas|participante"
    "|partecipante|deelnemer|deltaker|deltagare|personne|persona|pessoa|sujet|sujeto|soggetto"
    "|пациента?|участника?|испытуем\\w\\w\\w?|患者|病人|被験者|受试者|被试|参加者|参与者|환자|참가자"
)
_ALSO_CATEGORIES = (
    "pat|pt|customer|client|cliente|kunden?|member|student|pupil|child|employee|worker"
    "|speaker|author|driver|player|account|family|household|animal|mouse|rat|hasta"
)
_NAME = (
    "(full|first|last|sur|family|given|nach|vor)?name|nom|nombre|nome|naam|navn|имя|姓名|氏名|名前"
)
_ID = rf"u?u?id|identifi(er|ant)|no|nr|num|number|nummer|numero|code|codigo|key|ref|{_NAME}"
_ID += "|номер|код|番号|编号|번호|名"


def _with_id(words: str) -> str:
    return rf"({words})(en|n|s)?({_ID})+|(?!num[^e]|number)({_ID})(de|del|du|do)?({words})"


_PART_OF_A_NAME = "(first|last|sur|family|given|nach|vor)name|фамилия"
_PERSON = re.compile(
    rf"{_with_id(f'{_PEOPLE}|{_ALSO_CATEGORIES}')}|mrn|ssn|nhs(no|number)|u?subjid"
    rf"|{_PART_OF_A_NAME}|fullname|фио|姓名|氏名"
)
_ENDS_IN_ID = re.compile(r"(?i:(^|[\W_])(id|uu?id)$|^id[\W_])|[a-z](Id|ID)$|^(?i:name|[ps]id)$")
_CATEGORY = re.compile(
    r"(?i)(^|[\W_])(zip|post(al)?|plz|city|town|county|state|country|region|district|job|occupation"
    r"|profession|alloy|material|type|kind|category|class|label|grade|model|brand|fold|age|year"
    r"|month|week|day|hour)(code)?($|[\W_])"
)
_SETTING = re.compile(
    "(location|place|station|province|neighbou?rhood|store|shop|branch|department|ward|school"
    "|machine|line|tool|product|supplier|vendor|manufacturer|make|carrier|airline|industry|sector"
    "|species|breed|variety|cultivar|crop|drug|treatment|ort|standort|maschine|produkt)(name)?"
)
_WEARING_PART = re.compile(f"(unit|engine|machine|battery|cell|bearing)({_ID})?")
_CODE = re.compile(r"(?!\d{1,3}-\d{1,3}$)(\w+ )?[\w#/:.-]*\d[\w#/:.-]*")
_ANSWER_OR_FRACTION = re.compile(r"(?i)yes|no|true|false|-?\d*[.,]\d*[1-9]\d*")
_EMAIL = re.compile(r"\S+@\S+\.\w+")
_SAMPLE_SIZE = 200
_FEWEST_PEOPLE = 5


def is_named_for_people(name: str) -> bool:
    """As participant and patient_name are, though not customer or patient_age."""
    return bool(_PERSON.fullmatch(_bare(name)) or re.fullmatch(_PEOPLE, _bare(name)))


def is_part_of_a_name(name: str) -> bool:
    return bool(re.search(f"({_PART_OF_A_NAME})$", _bare(name)))


def is_named_like_an_id(name: str) -> bool:
    is_of_people = is_named_for_people(name) or re.fullmatch(_ALSO_CATEGORIES, _bare(name))
    return bool(is_of_people or _ENDS_IN_ID.search(name)) and not is_named_like_a_category(name)


def is_named_like_a_category(name: str) -> bool:
    return bool(_CATEGORY.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_named_like_a_wearing_part(name: str) -> bool:
    return bool(_WEARING_PART.fullmatch(_bare(name)))


def is_named_like_a_setting(name: str) -> bool:
    """As machine and location are: their rows are alike, yet new rows will share their values."""
    return bool(_SETTING.fullmatch(_bare(name)))


def names_people(name: str, values: Sequence[str]) -> bool:
    """By a column's name and distinct values. One that is called participant may hold yes or no."""
    if _PERSON.fullmatch(_bare(name)) or _mostly(_EMAIL, values):
        return True
    if any(map(_ANSWER_OR_FRACTION.fullmatch, values[:_SAMPLE_SIZE])):
        return False
    are_codes = are_coded(values) and not all(map(str.isdecimal, values))
    if re.fullmatch(_PEOPLE, _bare(name)):
        return are_codes or len(values) >= _FEWEST_PEOPLE
    return are_codes and bool(re.fullmatch(_ALSO_CATEGORIES, _bare(name)))


def are_coded(values: Sequence[str]) -> bool:
    """As P43 and 7f3a-09 are, though not the age band 20-29."""
    return _mostly(_CODE, values)


def _mostly(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return bool(values) and mean(bool(pattern.fullmatch(v)) for v in values[:_SAMPLE_SIZE]) > 0.9


def _bare(name: str) -> str:
    """In lower case, without accents, spaces or punctuation."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).casefold())
    return unicodedata.normalize("NFC", letters)
