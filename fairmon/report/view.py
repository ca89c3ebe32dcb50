from fairmon.report.sections.view import View as View
