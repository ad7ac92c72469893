"""What column names suggest. A name only supports evidence from the values, and never makes a finding by itself."""

import re

_SHORTEST_STEM = 3
_LONGEST_AFFIX = 2  # letters run together with a stem, as in "lwage" and "nfatal"
_DURATION = re.compile(
    r"time|durat|surv|follow|spell|elapsed|\b(dur|los|stay|fu|t|tt[a-z]|len|length|days?|weeks?|months?|years)\b"
)
_EVENT = re.compile(r"status|event|dea(d|th)|died|cens|relaps|recur|fail|surviv|\bdelta\b")
_EARLIER = re.compile(r"\b(lag(ged)?|prev(ious)?|prior|past|last|old|base(line)?|initial|start|pre|ago|yesterday)\b")
_FUNCTION = re.compile(r"log|ln|l|sqrt|sq|z|std|scaled|norm|normalized|normalised|pct|rank|decile|quantile|bin|band")
_ID = re.compile(r"(u|g|uu|gu|p|c)?id|ids|identifier|key|nbr|no|nr|num|number|name|code|ref")
_ANY_ID = re.compile(r"(u|g|uu|gu|p|c)?id|identifier")
_ENTITY = re.compile(
    r"(customer|cust|client|user|patient|subject|subj|person|people|individual|member|account|employee|student|pupil"
    r"|participant|respondent|player|athlete|household|device|machine|sensor|speaker|author|writer|driver|borrower"
    r"|donor|voter|visitor|buyer|seller|animal|entity|session|who|email)(id|no|nr|num|name)?"
)
_CATEGORY = re.compile(
    r"city|town|country|county|state|province|region|district|area|zone|neighbou?rhood|zip|zipcode|postcode|postal"
    r"|location|model|make|brand|manufacturer|type|category|cat|class|kind|segment|sector|industry|department|title"
    r"|role|job|occupation|genre|species|breed|colou?r|language|diagnosis|source|channel|status|grade|level|plan"
    r"|product|item|sku|article"
)
_TIME = re.compile(
    r"t|ts|time|timestamp|date|datetime|epoch|step|timestep|tick|period|hour|day|week|month|quarter|year"
)
_ORDINAL = re.compile(r"index|idx|id|no|nr|num|number|unix")
_LIFETIME = re.compile(r"birth|born|\bdob\b|hire|built|found|join|first|manufact|regist|releas|expir|since")


def words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or prose, in lower case and without digits."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_a_duration(name: str) -> bool:
    """Whether a name is such as `survival_time` or `days`."""
    return bool(_DURATION.search(" ".join(words(name))))


def names_an_event(name: str) -> bool:
    """Whether a name is such as `died` or `relapse`."""
    return bool(_EVENT.search(" ".join(words(name))))


def is_named_after(name: str, target: str) -> bool:
    """Whether a name is built on the target's, as `night_sales` is on `sales`, with no word for an earlier time."""
    stem, own = "".join(words(target)), words(name)
    if len(stem) < _SHORTEST_STEM or _EARLIER.search(" ".join(own)):
        return False
    is_within_a_word = any(word.endswith(stem) and len(word) - len(stem) <= _LONGEST_AFFIX for word in own)
    return is_within_a_word or names_a_function_of(name, target) or set(words(target)) <= set(own)


def names_a_function_of(name: str, target: str) -> bool:
    """Whether a name says that its column is the target transformed, as `log_price` does of `price`."""
    stem, own = "".join(words(target)), "".join(words(name))
    return len(stem) >= _SHORTEST_STEM and stem in own and bool(_FUNCTION.fullmatch(own.replace(stem, "", 1)))


def are_numbered_alike(first: str, second: str) -> bool:
    """Whether two names differ only in their digits, as `visit_1` and `visit_12` do."""
    return words(first) == words(second)


def names_an_entity(name: str) -> bool:
    """Whether a name is such as `patient`, `user_name` or `id`, and not `user_age` or `city_id`."""
    own = words(name)
    if not own or names_a_category(name) or names_a_time(name):
        return False
    if len(own) == 1 and _ANY_ID.fullmatch(own[0]):
        return True
    return bool(_ENTITY.fullmatch(own[-1]) or (_ID.fullmatch(own[-1]) and any(map(_ENTITY.fullmatch, own))))


def names_an_id(name: str) -> bool:
    """Whether a name is that of an entity, or such as `store_id`, which may be an entity or a category."""
    own = words(name)
    is_id = bool(own and _ANY_ID.fullmatch(own[-1])) and not (names_a_category(name) or names_a_time(name))
    return is_id or names_an_entity(name)


def names_a_category(name: str) -> bool:
    """Whether a name is that of a place or a kind, whose levels new rows will share."""
    own = [word for word in words(name) if not _ID.fullmatch(word)]
    return bool(own and _CATEGORY.fullmatch(own[-1]))


def names_a_time(name: str) -> bool:
    """Whether a name is such as `t`, `week` or `day_index`, and not `lead_time` or `year_built`."""
    own = [word for word in words(name) if not _ORDINAL.fullmatch(word)]
    return bool(own) and all(map(_TIME.fullmatch, own))


def names_a_lifetime_date(name: str) -> bool:
    """Whether a name is that of a date which belongs to a person or thing, such as `date_of_birth`."""
    return bool(_LIFETIME.search(" ".join(words(name))))
