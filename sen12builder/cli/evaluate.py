"""`sen12builder evaluate`."""

from typing import Annotated, Any

import typer

from sen12builder.cli import options
from sen12builder.cli.limits import given, taking_limits
from sen12builder.cli.output import say, say_json


@taking_limits
def evaluate(
    dataset: options.DatasetPath = "dataset",
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="least-cloudy, mosaic, interpolation or a folder of predictions. May be repeated.",
            show_default="the three baselines",
            metavar="NAME",
        ),
    ] = None,
    split: Annotated[str, typer.Option(help="train, val, test or all.")] = "test",
    task: Annotated[str, typer.Option(help="multitemporal, monotemporal or sar2optical.")] = "multitemporal",
    inputs: Annotated[
        int | None, typer.Option(help="The input dates of a multitemporal sample.", show_default="3", metavar="T")
    ] = None,
    patch: Annotated[int | None, typer.Option(help="A sample's side.", show_default="256", metavar="PX")] = None,
    bands: Annotated[str | None, typer.Option(help="Such as B04,B03,B02.", show_default="all")] = None,
    metrics: Annotated[str, typer.Option(help="Names with commas between, or all.")] = "ssim,psnr,sam,rmse",
    device: Annotated[str, typer.Option(help="Where torch scores, such as cuda.")] = "cpu",
    align: Annotated[bool, typer.Option("--align", help="Move frames back by their measured shifts.")] = False,
    nbar: Annotated[bool, typer.Option("--nbar", help="Correct reflectance to a view from above.")] = False,
    by: Annotated[str | None, typer.Option(help="Also score each class of this layer.", metavar="LAYER")] = None,
    as_json: options.Json = False,
    **limits: Any,
) -> None:
    """Score baselines or a model's predictions on a split's fixed samples."""
    from sen12builder.torch import evaluate
    from sen12builder.torch.baselines import BASELINES

    samples: dict[str, Any] = {
        "task": task,
        "inputs": inputs,
        "patch": patch,
        "bands": bands,
        "align": align,
        "nbar": nbar,
    } | given(limits)
    result = evaluate(dataset, method or list(BASELINES), split=split, metrics=metrics, by=by, device=device, **samples)
    if as_json:
        say_json(vars(result))
    else:
        say(result)
