"""When an estimated group has no figure."""

# An estimate that is worth fewer people than this is left undefined: its own denominator is then mostly noise.
FEWEST_EFFECTIVE = 10
# So is one with more than this share of its rows in windows that could not tell the group from the others.
MOST_UNSEEN = 0.01
# A monitor that has `place` cannot see its estimated groups where more than this share of the rows have none.
MOST_WITHOUT_PLACE = 0.5
