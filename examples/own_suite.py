"""fairmon's expectations beside your own, in your Great Expectations suite."""

import great_expectations as gx
from simulated import loans

from fairmon import checks

context = gx.get_context(mode="ephemeral")
suite = context.suites.add(gx.ExpectationSuite(name="scores"))
suite.add_expectation(gx.expectations.ExpectColumnValuesToNotBeNull(column="score"))
suite.add_expectation(checks.ExpectGroupCalibration(tolerance=0.02, score="score", label="repaid", groups=["race"]))
suite.add_expectation(checks.ExpectFourFifths(tolerance=0.8, score="score", groups=["race"]))

asset = context.data_sources.add_pandas("logs").add_dataframe_asset("scores")
batch = asset.add_batch_definition_whole_dataframe("all")
definition = context.validation_definitions.add(gx.ValidationDefinition(name="scores", data=batch, suite=suite))
context.checkpoints.add(gx.Checkpoint(name="scores", validation_definitions=[definition]))

rows = loans()
halved = rows.assign(score=rows.score.where(rows.race != "Black", rows.score / 2))
for name, frame in (("as scored", rows), ("one group's scores halved", halved)):
    print(f"{name}: {checks.run_checkpoint(context, 'scores', {'dataframe': frame}).success}")
