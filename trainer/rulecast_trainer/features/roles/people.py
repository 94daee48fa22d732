"""Ranking fields as a person's account, card and country.

An account or a card can look like any other id, so only its name tells. Either may be rare.
"""

import re

from rulecast_stream.columns.columns import Mask
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE
from rulecast_trainer.features.roles.probe import MOST, FieldProbe, Rank

_ID = "id|uuid|guid|key|ref|hash|identifier"
_PERSON = "user|usr|enduser|customer|cust|member|principal|actor|subscriber|buyer|shopper|player"
_ACCOUNT = re.compile(
    rf"(^| )(?P<who>{_PERSON}|user identity|account|acct|login)"
    rf" ?((?P<id>{_ID}|arn|number|no)|(?P<name>name|login|handle|e ?mail( address)?))?$"
)
# Elsewhere these mean a connection, a process's owner or a message's recipient.
_WEAK_ACCOUNT = re.compile(r"(^| )(uid|sub|upn|e ?mail( address)?)$|^(auth|subject|identity)$")
_NOT_ACCOUNT_WORDS = {
    *("is", "has", "new", "last", "first", "num", "per", "db", "database", "cloud", "aws"),
    *("service", "process", "cpu", "recipient", "issuer", "merchant", "session", "display"),
}
_CARD = re.compile(
    r"(^| )(card|creditcard|cc|pan|payment method|(payment )?instrument)"
    rf" ?((?P<print>fingerprint|fp)|(?P<id>{_ID}|number|num|no|pan|token)|(?P<part>last( four)?))?$"
)
_HAS_DIGIT = re.compile(r".*[\d~]")
_COUNTRY_NAME = re.compile(r"(country|^cc|geo|geo cc)( ?(iso|code|name|iso code|alpha))?$")
_COUNTRY_CODE = re.compile(r"[A-Za-z]{2,3}\Z")
_PLACE = re.compile(r"[^\W\d][^\d/]+\Z")
# Enough of the busiest to tell a country's code from a language's or a state's.
_COMMON_COUNTRY = re.compile(
    "(US|GB|DE|FR|ES|IT|NL|PL|SE|NO|DK|FI|CH|AT|BE|IE|PT|CZ|RO|UA|RU|TR|CN|JP|KR|IN|ID|VN|TH|PH|SG"
    "|HK|TW|MY|PK|BD|AU|NZ|CA|MX|BR|AR|CO|CL|ZA|NG|EG|KE|IL|AE|SA|IR)\\Z"
)
_OTHER_COUNTRY_WORDS = {"server", "dst", "dest", "destination", "edge", "merchant", "phone"}
_NOT_CLIENT_WORDS = {"card", "billing", "shipping", "issuer", "bin", "account"}


def rank_account(probe: FieldProbe, refused: Mask) -> Rank:
    """`refused` are the rows that failed. A failed login has the name that was tried and no id."""
    found = _ACCOUNT.search(probe.name)
    if not (found or _WEAK_ACCOUNT.search(probe.name)) or probe.has_word(_NOT_ACCOUNT_WORDS):
        return None
    if not probe.texts or probe.is_boolean:
        return None
    is_person = bool(found and found["who"] not in ("account", "acct", "login"))
    is_certain = bool(found and (found["id"] or found["name"] or found["who"] == "user"))
    # A bare name may hold a plan or a result, and any may hold the site's own account.
    if probe.count >= MIN_ROWS_TO_QUOTE and probe.distinct <= (1 if is_certain else 4):
        return None
    if not found and "@" not in probe.texts[0] and probe.distinct == len(probe.texts):
        return None
    of_refused = probe.filled[refused].mean() if refused.any() else 0
    coverage = round(2 * (probe.coverage + of_refused))
    return bool(found), coverage, is_person, bool(found and found["id"]), probe.count


def rank_card(probe: FieldProbe) -> Rank:
    found = _CARD.search(probe.name)
    if not found or probe.is_boolean or probe.share(_HAS_DIGIT) < 0.5:
        return None
    # A token may be new at each payment, and many cards share their last digits.
    return not found["part"], bool(found["print"]), bool(found["id"]), probe.count


def rank_country(probe: FieldProbe) -> Rank:
    if probe.has_word(_OTHER_COUNTRY_WORDS) or not probe.is_text:
        return None
    is_named = bool(_COUNTRY_NAME.search(probe.name))
    if is_named:
        has_places = "country" in probe.name and probe.share(_PLACE) >= MOST
        is_country = has_places or probe.share(_COUNTRY_CODE) >= MOST
    else:
        is_language = probe.has_word({"lang", "language", "locale"})
        is_country = not is_language and probe.distinct > 2 and probe.share(_COMMON_COUNTRY) >= MOST
    if not is_country:
        return None
    return is_named, not probe.has_word(_NOT_CLIENT_WORDS), probe.share(_COUNTRY_CODE) >= MOST
