"""What the names of sibling folders suggest. A suggestion rules readings out, and forces none."""

import re
from collections.abc import Collection

from pyro_dg.datasets.tables.names import SPLITS

_FILLER = re.compile(r"images?|imgs?|pictures?|scans?|dicoms?|audio|sounds?|wavs?|data|files|raw")
_FOLD = re.compile(rf"(k ?|cv ?)?(fold|split|partition|cv|{'|'.join(filter(None, SPLITS))})s?")
_PERSON = re.compile(
    r"(p|pt|pid|pat|pa[tcz]iente?|sub|subj|subject|sujet|participant|proband|person|case|donor"
    r"|volunteer|user|speaker|mouse|rat|animal)( id| no| nr)?( \d+| [a-z]\b)"
)
_DOMAIN = re.compile(
    r"\b(site|hospital|hosp|clinic|klinik|cent(er|re)|lab|scanner|vendor|device|camera|domain"
    r"|source|batch|session|cohort)[a-z]?\b|^(photo|sketch|cartoon|clipart|art painting)$"
)
_CLASS = re.compile(
    r"^(class|label|grade|stage|category)\b|^(yes|ok|pos|neg|true|false|good|bad|cats?|dogs?)$"
    r"|\b(ill|well|sick|healthy|diseased?|(ab)?normal|benign|malignant|tumou?r|cancer|controls?"
    r"|(un)?infected|positive|negative|defect(ive)?|faulty|krank|gesund|malade|sain|enfermo|sano)\b"
)


def words(name: str) -> str:
    """As in "site a 2" for siteA_2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced))


def suggested(names: Collection[str]) -> str | None:
    """The level that such folders are, as the setting `folders` calls it."""
    spelt = [words(name) for name in names]
    if len(names) == 1 and _FILLER.fullmatch(spelt[0]):
        return "other"
    # One train among cars and planes is a vehicle.
    folds = sum(any(map(_FOLD.fullmatch, name.split())) for name in spelt)
    if folds > 1 and 2 * folds >= len(names):
        return "split"
    for level, find in (("group", _PERSON.match), ("domain", _DOMAIN.search)):
        if 2 * sum(map(bool, map(find, spelt))) > len(names):
            return level
    return "class" if any(map(_CLASS.search, spelt)) else None


def split_of(name: str) -> str | None:
    """The split of a folder such as Test or training_set. A number leaves it open."""
    found = {SPLITS[word] for word in words(name).split() if word in SPLITS}
    return found.pop() if len(found) == 1 and not re.search(r"\d", name) else None


def are_ids(names: Collection[str]) -> bool:
    """Whether they differ by their numbers, and not by their words."""
    if not all(re.search(r"\d", name) for name in names):
        return False
    text, stems = "".join(names), {re.sub(r"\d+", "", name) for name in names}
    return 2 * len(stems) <= len(names) or 3 * sum(map(str.isdigit, text)) >= len(text)
