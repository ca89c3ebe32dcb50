"""The signals of a monitor with group_probabilities. docs/methods/probabilities.md gives the method under "Monitors".

A cell is one estimated group within the other attributes, and its sums have signed weights. Those add up over cells,
but their squares do not, since sibling cells draw on the same rows. The products of their weights make up for that.
"""
