-- From the store: the latest vintages' curves.
CREATE TABLE published.vintage_curves AS FROM shown(vintage_curves);
