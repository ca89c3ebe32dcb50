from fairmon.report.page import Page


def markdown(page: Page) -> str:
    return page.markdown()
