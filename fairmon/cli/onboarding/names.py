"""What the words in a column's name or values suggest."""

from fairmon.config.spelling import loose
from fairmon.ingest.column_names import AGE, ID, LESS_IS_BETTER, MORE_IS_BETTER, TIME, word_set, words

PERSON = word_set(
    "person customer cust user applicant patient member client employee candidate borrower student account subject "
    "individual defendant cardholder respondent worker"
)
NOT_THE_TIME = word_set("birth dob born birthday birthdate expiry expires expiration due built")
SCORE = word_set("score scores prob proba probability probabilities likelihood propensity risk confidence pd p decile")
SCORE |= word_set("points pred preds prediction predictions predicted yhat hat output outputs probs probas")
LABEL = word_set("label labels target outcome y actual truth true observed class")
PREDICTED = word_set(
    "decision decisions pred preds prediction predictions predicted yhat hat action verdict recommendation"
)
# Vaguer than those: an HR export's "status" is the decision, and a loan book's is the outcome.
RESULT = word_set("status result")
WEIGHT = word_set("sampleweight samplingweight surveyweight")
VERSION = word_set("modelversion modelver modelid modelname modeltag modelrevision")
POSITION = word_set("position pos index idx row rowindex requestrowindex batchindex instanceindex rowinrequest")
VAGUE_VERSION = word_set("version model")

GRANTED = word_set("approved approve approval accepted accept hired hire selected admitted admit granted offer offered")
GRANTED |= word_set("shortlisted promoted allow allowed eligible pass passed advanced interviewed")
REFUSED = word_set(
    "denied deny denial rejected reject declined decline refused flagged flag blocked block fail detained"
)
# What is done about a score, in words that may also name an input, as in `called_before`.
ACTION = word_set(
    "outreach contacted called treated treatment intervention enrolled referred referral invited targeted"
)
ACTION |= word_set("alert alerted escalated investigated inspected audited reviewed prioritized prioritised funded")
EARLIER = word_set("prior previous previously prev before ever past last earlier history")
GOOD_OUTCOME = word_set("repaid paid good success successful employed graduated retained converted clicked click")
GOOD_OUTCOME |= word_set("subscribed qualified legit legitimate survived")
BAD_OUTCOME = word_set(
    "default defaulted defaults fraud fraudulent frauds chargeback chargebacks charged bad churn churned"
)
BAD_OUTCOME |= word_set(
    "recid recidivism reoffended rearrested readmitted readmission delinquent spam toxic abuse died"
)
NEGATIONS = word_set("no not non never")
_LITTLE = word_set("low lowest lower minimal negligible unlikely")
_MIDDLING = word_set("medium mid med moderate average intermediate standard normal")

TRUE = LABEL - {"class"} | word_set("actuals ground realized realised")
CLASS = word_set("class classes label labels category categories level tier")
ESTIMATED = word_set("estimate estimated est forecast forecasted expected fitted predict quoted recommended suggested")
# Beside a predicted amount, these mark its interval or its error.
BOUND = word_set("lower upper lo hi min max std stderr sd se variance error residual latency")
UNDECIDED = word_set("withdrawn withdrew pending cancelled canceled incomplete expired abandoned error timeout")
RACES = word_set("white black hispanic asian api aian")

# Each kind of protected attribute, in the order in which they are proposed.
ATTRIBUTES = {
    "race": word_set("race racial rac1p"),
    "sex": word_set("sex gender"),
    "ethnicity": word_set("ethnicity ethnic hispanic hisp"),
    "age": AGE,
    "disability": word_set("disability disabled"),
    "religion": word_set("religion caste"),
    "origin": word_set("nationality citizenship foreign immigrant nativity"),
    "marital status": word_set("marital"),
    "veteran": word_set("veteran"),
    "other": word_set("orientation pregnant pregnancy protected sensitive demographic"),
}
# Beside these, "age" is still a person's: account_age is not.
WITH_AGE = ATTRIBUTES["age"] | PERSON - {"account"} | word_set("group band cat category range bracket bucket years in")
WITH_AGE |= word_set("at application demographics attributes features")

KNOWN = ID | TIME | SCORE | LABEL | PREDICTED | frozenset().union(*ATTRIBUTES.values())


def is_of_a_person(name: str) -> bool:
    """`client_id` is, and `client_request_id` is not."""
    is_named = bool(words(name) & PERSON) or loose(name).removesuffix("id") in PERSON
    return is_named and "request" not in words(name.rpartition(".")[2])


def more_is_welcome(name: str) -> bool | None:
    """Whether people want more of an amount, if its name tells."""
    more, less = bool(words(name) & MORE_IS_BETTER), bool(words(name) & LESS_IS_BETTER)
    return None if more == less else more


def welcome_class(name: str) -> bool | None:
    """As `welcome`, where a word of degree counts: people want "low risk", and "medium risk" tells nothing."""
    found, is_wanted = words(name), welcome(name)
    if is_wanted is None or found & _MIDDLING:
        return None
    return is_wanted != bool(found & _LITTLE)


def welcome(text: object) -> bool | None:
    """Whether people want what this names, if its words tell."""
    found = words(text)
    good, bad = bool(found & (GRANTED | GOOD_OUTCOME)), bool(found & (REFUSED | BAD_OUTCOME | {"risk", "pd"}))
    return None if good == bad else good != bool(found & NEGATIONS)
