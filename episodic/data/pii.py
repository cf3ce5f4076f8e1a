"""Personal data. Only the form of values can prove it; headers and word lists only suggest it."""

import re
from collections.abc import Callable, Sequence
from importlib.resources import files

import numpy as np
import pandas as pd

from episodic.data.column_names import strip_accents, tokenize_name
from episodic.data.table import Kind, Values, is_missing, to_labels, trim_spaces

_SAMPLE_SIZE = 100
_MIN_CHECKED_VALUES = 5  # one number in ten has a valid check digit by chance
_CONTACT = re.compile(
    r".*[^@\s]@[^@\s]+\.[^\W\d]{2}.*"  # e-mail address
    r"|\+\d[-\d ()./]{8,18}|\(\d{2,5}\) ?\d{3,5}[- ]?\d{3,5}"  # phone number
    r"|[A-Z]{2}\d\d(?: ?[A-Z\d]{4})(?: ?[A-Z\d]){0,8}(?: ?\d){7,}[A-Z\d ]{0,6}"  # IBAN
    r"|(?:[*xX]{4}[- ]){3}\d{4}|\d{0,6}[*xX]{4,}[- ]?\d{4}"  # masked card number
)
_POSSIBLY_PERSONAL = re.compile(
    r"(?:\D{0,6}\d[-. /]?){8,}\D{0,4}$"  # a long number, such as a national ID
    r"|\d+(?:\.\d+){3}$|[\da-f]*(?::[\da-f]*){2,}[a-f][\da-f:]*$"  # a network address
    r"|\d+\w?,? .*\b(?:street|st|road|rd|avenue|ave|lane|drive|way|court|place|rue|boulevard)\b"
    r"|.*(?:stra(?:ss|ß)e|str\.|weg|gasse|straat|laan|gatan|vej|katu) \d"
    r"|(?:calle|avenida|via|rua|ul\.) \D+\d"
    r"|(?:mrs?|ms|dr|herr|frau|mme)\.? \w|(?-i:(?:[A-Z]\. ?)+[A-Z][a-z]|[A-Z]\w+,? [A-Z]\.$)",
    re.IGNORECASE,
)
_RANGE = re.compile(r"\d+00 ?- ?\d+(?:00|99)")
_ROLES = (
    "customer|cust|client|buyer|guest|member|subscriber|user|patient|student|pupil|employee|emp|"
    "worker|person|contact|owner|holder|applicant|candidate|borrower|tenant|donor|passenger|"
    "driver|agent|manager|teacher|doctor|nurse|salesperson|salesman|rep|cashier|technician|"
    "respondent|participant|recipient|author|assignee|kunden?|mitarbeiter|verkaufer|cliente|"
    "empleado|vendedor|paciente|employe|vendeur|klant|kund|klient|zakaznik|asiakas|musteri"
)
_NAME = "name|nom|nombre|nome|naam|namn"
_NUMBER = "id|no|nr|num|number|nummer|numero|key|ref"
_NAME_HEADER = re.compile(rf"{_ROLES}|(?:{_NAME})(?:(?:of|de|du|del)?(?:{_ROLES}))?")
_IDENTITY_HEADER = re.compile(
    rf".*(?:{_ROLES}|first|last|full|given|family|sur|fore|nick|vor|nach)s?(?:{_NAME})"
    rf"|.*(?:{_ROLES}|account|acct|card|policy|passport|national|personal|subject|kd)(?:{_NUMBER})"
    rf"|(?:id|numero|codigo)(?:de|du)?(?:{_ROLES})|prenom|apellidos?|cognome|nazwisko|login"
    rf"|(?:sales|account|shop|store)(?:{_ROLES})|assignedto|konto|.*(?:card|account)last(?:four)?"
    r"|.*(?:sold|served|created|entered|approved|handled|signed|modified|updated)by"
    rf"|.*(?:phone|telefono?|iban|ssn|address|adresse|anschrift|direccion)(?:line)?(?:{_NUMBER})?"
)
_NON_LATIN_HEADER = re.compile(
    "фамилия|имя|фио|клиент|пациент|сотрудник|телефон|адрес|姓名|氏名|名前|客户|客戶|顧客|顾客|患者|员工|"
    "社員|用户|電話|电话|住所|地址|성명|이름|고객|환자|직원|πελάτ|όνομα|اسم|عميل|לקוח|नाम|ग्राहक|ชื่อ|ลูกค้า",
    re.IGNORECASE,
)
_GIVEN_NAMES, _SURNAMES = (
    set(files(__package__).joinpath(f"{name}.txt").read_text("utf-8").split())
    for name in ("given_names", "surnames")
)


def is_provably_personal(values: Values, kind: Kind) -> bool:
    """Return whether most values are e-mail addresses, or phone, bank or card numbers."""
    if kind not in (Kind.NUMBER, Kind.CATEGORY):
        return False
    sample = values[~is_missing(values)][:50_000]
    if isinstance(sample, np.ndarray):
        texts = [f"{number:.0f}" for number in pd.unique(sample[sample > 1e12])[:_SAMPLE_SIZE]]
    else:
        labels = to_labels(sample)
        texts = list(map(trim_spaces, labels.texts[pd.unique(labels.codes)[:_SAMPLE_SIZE]]))
    has_cards = len(texts) >= _MIN_CHECKED_VALUES and all(map(_is_card_number, texts))
    return has_cards or _is_true_for_majority(_CONTACT.fullmatch, texts)


def has_personal_header(header: str, may_hold_names: bool) -> bool:
    """Return whether `header` suggests people. A bare role counts only if `may_hold_names`."""
    key = "".join(tokenize_name(re.sub(r"(?<=.)[(\[].*[)\]]", "", header).replace("#", " no")))
    if _IDENTITY_HEADER.fullmatch(key):
        return True
    return may_hold_names and bool(_NAME_HEADER.fullmatch(key) or _NON_LATIN_HEADER.search(header))


def has_personal_values(labels: Sequence[str]) -> bool:
    """Return whether `labels` resemble names, addresses or personal numbers."""

    def is_personal(label: str) -> bool:
        words = tokenize_name(label)
        if words and (_GIVEN_NAMES.intersection(words[:2]) or words[-1] in _SURNAMES):
            return True
        matches = _CONTACT.fullmatch(label) or _POSSIBLY_PERSONAL.match(strip_accents(label))
        return bool(matches and not _RANGE.fullmatch(label))

    return _is_true_for_majority(is_personal, labels[:_SAMPLE_SIZE])


def _is_true_for_majority(predicate: Callable[[str], object], texts: Sequence[str]) -> bool:
    return 2 * sum(bool(predicate(text)) for text in texts) > len(texts)


def _is_card_number(text: str) -> bool:
    """Return whether `text` has 13 to 19 digits and passes the Luhn check."""
    number = re.sub("[- ]", "", text)
    if not re.fullmatch(r"[0-9]{13,19}", number):
        return False
    digits = [int(digit) * (1 + index % 2) for index, digit in enumerate(reversed(number))]
    return sum(digit // 10 + digit % 10 for digit in digits) % 10 == 0
