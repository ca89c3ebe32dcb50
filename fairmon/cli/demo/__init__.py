"""The simulated lender behind `fairmon demo`."""
