"""Review two fraud models in one HTML page that opens offline.

Run `python examples/review.py review.html`. It needs the extra `plot`, great-tables and
vl-convert-python.
"""

import sys
from html import escape
from pathlib import Path

import altair as alt
import numpy as np
import polars as pl
import polars.selectors as cs
import vl_convert

import polars_imb as imb

AGES = ["<30", "30 to 59", "60+"]
MODELS = ["new", "old"]
#: The one of them that is under review.
NEW = "new"

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Fraud model review</title>
<style>
  body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; color: #222 }}
  h2 {{ margin: 2em 0 0 }}
  svg {{ max-width: 100%; height: auto; margin-top: 1em }}
</style>
<h1>Fraud model review</h1>
{sections}
</html>
"""


def simulate(rows: int = 400_000) -> pl.DataFrame:
    """Payments of which about 1% are fraud, with the probabilities that two models give them.

    The old model is noisy and overconfident. The new one is better, but has two planted faults:
    it is blind to much of the fraud in phone orders from the south, and too wary of the young.
    """
    rng = np.random.default_rng(0)
    region = rng.choice(["east", "north", "south", "west"], rows)
    channel = rng.choice(["app", "phone", "shop", "web"], rows, p=[0.3, 0.15, 0.25, 0.3])
    age = rng.choice(AGES, rows, p=[0.3, 0.5, 0.2])
    risk = rng.normal(-8, 2.9, rows)  # the true log-odds of fraud
    is_blind = (region == "south") & (channel == "phone")
    log_odds = {
        "old": 0.85 * (risk + rng.normal(0, 1.8, rows)) - 0.4,
        "new": risk - 2.5 * is_blind + 0.3 * (age == AGES[0]),
    }
    days = rng.integers(0, 16 * 7, rows).astype("timedelta64[D]")
    return pl.DataFrame(
        {
            "day": np.datetime64("2026-01-05") + days,
            "region": region,
            "channel": channel,
            "age": pl.Series(age).cast(pl.Enum(AGES)),
            "value": rng.lognormal(3.5, 1, rows).round(2),
            "fraud": rng.logistic(risk) > 0,
            **{model: 1 / (1 + np.exp(-odds)) for model, odds in log_odds.items()},
        }
    )


def table(result: pl.DataFrame) -> str:
    """A result as HTML. Great Tables escapes the labels, so they stay text."""
    styled = (
        result.style.fmt_number(cs.float(), decimals=3)
        .fmt_integer(cs.integer())
        .sub_missing(missing_text="undefined")
        .tab_options(
            table_margin_left=0,
            table_font_size="14px",
            data_row_padding_horizontal="12px",
            column_labels_padding_horizontal="12px",
        )
    )
    if "p_value" in result:
        styled = styled.fmt(lambda p: f"{p:.2g}", "p_value")
    return styled.as_raw_html()


def picture(chart: alt.TopLevelMixin) -> str:
    """A chart as SVG, which needs no script to show."""
    return vl_convert.vegalite_to_svg(chart.to_dict())


def section(title: str, text: str, *parts: str) -> str:
    return "\n".join([f"<h2>{escape(title)}</h2>", f"<p>{escape(text)}</p>", *parts])


def review(payments: pl.DataFrame) -> str:
    is_early = pl.col("day") < pl.col("day").median()
    valid, test = payments.filter(is_early), payments.filter(~is_early)
    floor = pl.col("recall_lower") >= 0.7
    best = valid.imb.best_threshold("fraud", MODELS, maximize="precision", where=floor)

    metrics = ["positives", "precision", "recall", "amount_recall", "average_precision"]
    by_region = test.imb.summary(
        "fraud",
        MODELS,
        threshold=best,
        group_by="region",
        overall=True,
        amount="value",
        metrics=metrics,
    )
    region = pl.when("overall").then(pl.lit("Total")).otherwise("region")
    by_region = by_region.with_columns(region=region).drop("overall")
    gain = test.imb.compare(
        "fraud", *MODELS, group_by="region", overall=True, metrics="average_precision"
    )
    threshold = best.filter(model=NEW)["threshold"].item()
    gaps = test.imb.gaps(
        "fraud", NEW, threshold=threshold, by="age", metrics=["recall", "fpr", "precision"]
    )
    weak = test.imb.weak_segments(
        "fraud", NEW, ["region", "channel", "age", "value"], threshold=threshold
    )
    plot, top = test.imb.plot, [0.0025, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1]
    by_channel = plot.calibration("fraud", NEW, group_by="channel")
    sections = [
        section(
            "Which model is better?",
            f"Each model's threshold was chosen on the earlier {valid.height:,} payments, to be "
            f"sure of 70% recall. Everything here is measured on the later {test.height:,}.",
            table(by_region),
            picture(imb.plot.bounds(gain).properties(title="Average precision: new minus old")),
        ),
        section(
            "What do other thresholds give?",
            "With so few frauds, precision tells the models apart better than the ROC curve does.",
            picture(plot.pr("fraud", MODELS) | plot.roc("fraud", MODELS)),
        ),
        section(
            "Do the probabilities come true?",
            "Points below the diagonal are bins in which a model promises more fraud than occurs.",
            picture(
                plot.calibration("fraud", MODELS)
                | by_channel.properties(title="The new model, by channel")
            ),
        ),
        section(
            "What would a review team find?",
            "The share of the frauds, and of their value, among the highest scores.",
            picture(plot.gains("fraud", MODELS, top=top, amount="value")),
        ),
        section(
            "Does the new model treat age groups alike?",
            "Each group against all others. A bar that crosses 0 shows no clear gap.",
            picture(imb.plot.bounds(gaps)),
        ),
        section(
            "Where does the new model fail?",
            "Segments with a lower recall than the rest, allowing for all that were tried. "
            "The excess is the frauds missed beyond the others' rate.",
            table(weak.with_columns(pl.col("excess").round().cast(pl.Int64))),
        ),
    ]
    return PAGE.format(sections="\n".join(sections))


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "review.html")
    path.write_text(review(simulate()), encoding="utf-8")
    print(f"Wrote {path}")
