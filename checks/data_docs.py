"""Data Docs that call nobody. Great Expectations' own pages load scripts, styles and a logo from other hosts."""

from html import escape
from pathlib import Path
from typing import Any

from great_expectations.data_context.types.resource_identifiers import ExpectationSuiteIdentifier
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.render.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, FileSystemLoader, pass_context

from fairmon.errors import OperationalError
from fairmon.monitor.suite.context import own_context
from fairmon.monitor.suite.folder import OUTDATED, RESULTS, page_of


class OfflinePageView(DefaultJinjaPageView):
    """Its templates stand in for those that need a script or another host."""

    def __init__(self, *folders: Any, **named: Any) -> None:
        super().__init__(*folders, **named)
        assert self.env.loader
        self.env.loader = ChoiceLoader([FileSystemLoader(Path(__file__).with_name("templates")), self.env.loader])

    def render_string_template(self, template: Any) -> Any:
        """Great Expectations escapes a template's parameters, but puts names and descriptions in the template."""
        if not isinstance(template, dict):
            return escape(str(template))
        safe = {key: value for key, value in template.items() if key != "tooltip"}
        safe["template"] = escape(str(template.get("template", "")))
        return super().render_string_template(safe)  # type: ignore[no-untyped-call]

    @pass_context
    def render_content_block(self, jinja_context: Any, content_block: Any, *further: Any, **named: Any) -> Any:
        if isinstance(content_block, str):
            return escape(content_block)
        return super().render_content_block(jinja_context, content_block, *further, **named)


def update_data_docs(folder: Path) -> None:
    """Draw the suites, the index, and the results that have no page yet. `folder` is a monitor's `gx`."""
    try:
        with own_context(folder) as context:
            new = [
                key
                for key in context.validation_results_store.list_keys()
                if not page_of(folder, folder / RESULTS / f"{'/'.join(key.to_tuple())}.json").exists()
            ]
            suites = [
                ExpectationSuiteIdentifier(file.stem)
                for file in folder.glob("expectations/*.json")
                if not (page := page_of(folder, file)).exists() or page.stat().st_mtime_ns <= file.stat().st_mtime_ns
            ]
            context.build_data_docs(resource_identifiers=[*suites, *new])  # type: ignore[arg-type]
        (folder / OUTDATED).unlink(missing_ok=True)
    except (GreatExpectationsError, OSError, ValueError) as error:
        raise OperationalError(
            f"Data Docs could not be built in {folder}. Delete that folder, and the next run writes it anew. {error}"
        ) from error
