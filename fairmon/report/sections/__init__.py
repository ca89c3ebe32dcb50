"""The parts that the reports of audits and of monitors share, under the disclosure policy."""
