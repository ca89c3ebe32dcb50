import pytest

from fairmon.config.unknown import UnknownValues

NO_ANSWERS = """I do not wish to self-identify; Decline To Self Identify; I don\u2019t wish to answer; Prefer not to say
Rather not say; Choose not to disclose; Patient Refused; PATIENT DECLINED TO ANSWER; UNABLE TO OBTAIN; NOT_PROVIDED
UNKNOWN/NOT SPECIFIED; Other/Unknown; Race Not Available; Free Form Text Only; Did not respond; No response; (blank)
Information not provided by applicant in mail, Internet, or telephone application; Don't know; Not known; Undisclosed
Not self-identified; Non-disclosure; Opted out; Keine Angabe; Non renseigné; Prefiero no decirlo; N/A; ?; NULL; NA
99 - Unknown; (9) Not stated; .n:  No answer; .d:  Do not Know/Cannot Choose; .a; -99; #REF!; (Blanks); Please select
Ne sait pas; Sin información; Ignorado; 不明"""
GROUPS = """Not Hispanic or Latino; I do not identify as Hispanic; I am not a protected veteran; Non-binary; None; Other
Asian, not specified; No disability reported; Two or More Races; Questioning/unsure; Unmarried; Not listed; No
Unemployed; 2 - Not Hispanic; 65+; 18-24; -1; .5
No, I do not have a disability; Non-minority; White; Nigeria; Prefer to self-describe; No religion; Under 25; DK; 0"""


def values(text):
    return [value.strip() for value in text.replace("\n", ";").split(";")]


def test_refusals_are_known_by_their_wording_and_groups_are_not_mistaken_for_them():
    assert [value for value in [None, *values(NO_ANSWERS)] if value not in UnknownValues()] == []
    assert [value for value in values(GROUPS) if value in UnknownValues()] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (UnknownValues(), ["Declined", "NA"]),
        (UnknownValues(added=("99",)), ["Declined", "99.0"]),
        (UnknownValues(added=("99", "na")), ["Declined", "NA", "99.0"]),
        (UnknownValues(known=("na", "declined")), []),
    ],
)
def test_users_add_to_the_list_and_take_from_it(settings, expected):
    assert [value for value in ("Declined", "NA", "99.0", "EU") if value in settings] == expected
