"""What the words in a column's name or values suggest."""

import re

from fairmon.config.spelling import fold


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = _set("id uuid guid key ref reference number no nr num identifier")
PERSON = _set(
    "person customer cust user applicant patient member client employee candidate borrower student account subject "
    "individual defendant cardholder respondent worker"
)
TIME = _set("ts time timestamp datetime date dt at on epoch period year quarter month week day when")
NOT_THE_TIME = _set("birth dob born birthday birthdate expiry expires expiration due built")
SCORE = _set("score scores prob proba probability probabilities likelihood propensity risk confidence pd p decile")
SCORE |= _set("points pred prediction predicted yhat hat output")
LABEL = _set("label target outcome y actual truth true observed class")
PREDICTED = _set("decision pred prediction predicted yhat hat action verdict recommendation")
# Vaguer than those: an HR export's "status" is the decision, and a loan book's is the outcome.
RESULT = _set("status result")
WEIGHT = _set("sampleweight samplingweight surveyweight")
VERSION = _set("modelversion modelver modelid modelname modeltag modelrevision")
VAGUE_VERSION = _set("version model")

GRANTED = _set("approved approve approval accepted accept hired hire selected admitted admit granted offer offered")
GRANTED |= _set("shortlisted promoted allow allowed eligible pass passed advanced interviewed")
REFUSED = _set("denied deny denial rejected reject declined decline refused flagged flag blocked block fail detained")
# What is done about a score, in words that may also name an input, as in `called_before`.
ACTION = _set("outreach contacted called treated treatment intervention enrolled referred referral invited targeted")
ACTION |= _set("alert alerted escalated investigated inspected audited reviewed prioritized prioritised funded")
EARLIER = _set("prior previous previously prev before ever past last earlier history")
GOOD_OUTCOME = _set("repaid paid good success successful employed graduated retained converted clicked click")
GOOD_OUTCOME |= _set("subscribed qualified legit legitimate survived")
BAD_OUTCOME = _set(
    "default defaulted defaults fraud fraudulent frauds chargeback chargebacks charged bad churn churned"
)
BAD_OUTCOME |= _set("recid recidivism reoffended rearrested readmitted readmission delinquent spam toxic abuse died")
_NEGATIONS = _set("no not non never")

# Each kind of protected attribute, in the order in which they are proposed.
ATTRIBUTES = {
    "race": _set("race racial rac1p"),
    "sex": _set("sex gender"),
    "ethnicity": _set("ethnicity ethnic hispanic hisp"),
    "age": _set("age agep"),
    "disability": _set("disability disabled"),
    "religion": _set("religion caste"),
    "origin": _set("nationality citizenship foreign immigrant nativity"),
    "marital status": _set("marital"),
    "veteran": _set("veteran"),
    "other": _set("orientation pregnant pregnancy protected sensitive demographic"),
}
# Beside these, "age" is still a person's: account_age is not.
WITH_AGE = ATTRIBUTES["age"] | PERSON - {"account"} | _set("group band cat category range bracket bucket years in")
WITH_AGE |= _set("at application demographics attributes features")

KNOWN = ID | TIME | SCORE | LABEL | PREDICTED | frozenset().union(*ATTRIBUTES.values())


def words(text: object) -> frozenset[str]:
    """`riskScore`, `risk_score2` and `model.risk-score` all hold "risk" and "score"."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text)))
    return frozenset([*re.findall(r"[^\W_]+", spaced), *re.findall(r"[^\W\d_]+", spaced)])


def welcome(text: object) -> bool | None:
    """Whether people want what this names, if its words tell."""
    found = words(text)
    good, bad = bool(found & (GRANTED | GOOD_OUTCOME)), bool(found & (REFUSED | BAD_OUTCOME | {"risk", "pd"}))
    return None if good == bad else good != bool(found & _NEGATIONS)
