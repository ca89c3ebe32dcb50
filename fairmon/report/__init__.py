"""Reports: one HTML file that works offline and prints well. `fairmon.report.page` builds any page in their look."""
