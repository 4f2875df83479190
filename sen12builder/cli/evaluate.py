"""`sen12builder evaluate`."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from sen12builder.cli import options
from sen12builder.cli.limits import given, taking_limits
from sen12builder.cli.output import say, say_json
from sen12builder.errors import InputError
from sen12builder.support.wording import unknown

_SAMPLES = "The samples"
_OUTPUT = "The output"


def _option(panel: str, text: str, default: str | None = None, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=default or False, metavar=metavar, rich_help_panel=panel)


def _flag(panel: str, name: str, text: str) -> Any:
    return _option(panel, text, None, None, name)


@taking_limits
def evaluate(
    dataset: options.DatasetPath = "dataset",
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="A baseline's name, or a folder of predictions. May be repeated.",
            show_default="least-cloudy, mosaic, interpolation",
            metavar="NAME",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None, typer.Option(help="Names with commas between, or all.", show_default="ssim,psnr,sam,rmse")
    ] = None,
    by: Annotated[str | None, typer.Option(help="Also score each class of this layer.", metavar="LAYER")] = None,
    any_scale: Annotated[bool, typer.Option("--any-scale", help="Score predictions whatever their level.")] = False,
    device: Annotated[str, typer.Option(help="Where torch scores, such as cuda.")] = "cpu",
    split: Annotated[str, _option(_SAMPLES, "train, val, test or all.", "test")] = "test",
    protocol: Annotated[
        str | None, _option(_SAMPLES, "Score an imported benchmark as its own code does.", metavar="NAME")
    ] = None,
    samples: Annotated[str | None, _option(_SAMPLES, "A saved list of samples.", metavar="FILE")] = None,
    task: Annotated[
        str | None, _option(_SAMPLES, "multitemporal, monotemporal, sar2optical or sequence.", "multitemporal")
    ] = None,
    inputs: Annotated[int | None, _option(_SAMPLES, "The input dates of a multitemporal sample.", "3", "T")] = None,
    length: Annotated[int | None, _option(_SAMPLES, "The dates of a sequence.", "all", "T")] = None,
    reference: Annotated[bool | None, _flag(_SAMPLES, "--reference", "One clear date is the input.")] = None,
    overlay_clouds: Annotated[
        bool | None, _flag(_SAMPLES, "--overlay-clouds", "Lay real clouds over the target.")
    ] = None,
    seed: Annotated[int | None, _option(_SAMPLES, "For the clouds of a sequence.", "0")] = None,
    patch: Annotated[int | None, _option(_SAMPLES, "A sample's side.", "256", "PX")] = None,
    bands: Annotated[list[str] | None, _option(_SAMPLES, "Such as B04,B03,B02.", "all")] = None,
    where: Annotated[
        list[str] | None, _option(_SAMPLES, "Only such sites. May be repeated.", metavar="KEY=VALUE")
    ] = None,
    align: Annotated[bool, _flag(_SAMPLES, "--align", "Move frames back by their measured shifts.")] = False,
    nbar: Annotated[bool, _flag(_SAMPLES, "--nbar", "Correct reflectance to a view from above.")] = False,
    table: Annotated[
        str | None, _option(_OUTPUT, "Only the methods side by side: text, markdown or latex.", metavar="STYLE")
    ] = None,
    region: Annotated[str | None, _option(_OUTPUT, "That table's pixels, such as cloudy.", "all", "NAME")] = None,
    against: Annotated[
        str | None, _option(_OUTPUT, "Give paired differences from this method.", metavar="NAME")
    ] = None,
    csv: Annotated[Path | None, _option(_OUTPUT, "Write a row for each sample and method.", metavar="FILE")] = None,
    figure: Annotated[Path | None, _option(_OUTPUT, "Draw the methods with their errors.", metavar="FILE")] = None,
    save_samples: Annotated[Path | None, _option(_OUTPUT, "Write the list of samples.", metavar="FILE")] = None,
    as_json: options.Json = False,
    **limits: Any,
) -> None:
    """Score baselines or a model's predictions on a split's fixed samples."""
    from sen12builder.torch import evaluate, plot_methods
    from sen12builder.torch.baselines import BASELINES
    from sen12builder.torch.evaluation.command import scored_samples

    # Scoring may take an hour, so what would fail after it is refused before.
    methods = list(dict.fromkeys(map(os.path.normpath, method or BASELINES)))
    against = against and os.path.normpath(against)
    _check_table(methods, table, against)
    _check_region(region, by, protocol)
    _check_files(samples, [csv, save_samples], figure)
    shape = {"task": task, "inputs": inputs, "length": length, "reference": reference, "patch": patch}
    choice = {"protocol": protocol, "samples": samples, "overlay_clouds": overlay_clouds, "seed": seed}
    pixels = {"bands": bands, "align": align, "nbar": nbar}
    keywords: Any = given(shape | choice | pixels | {"where": _properties(where or [])} | limits)
    result = evaluate(
        dataset, methods, split=split, metrics=metrics, by=by, any_scale=any_scale, device=device, **keywords
    )
    if save_samples:
        scored_samples(dataset, split, keywords).save_samples(save_samples)
    if csv:
        result.to_csv(csv)
    if figure:
        plot_methods(dataset, methods, split=split, device=device, **keywords).savefig(figure.expanduser(), dpi=150)
    if as_json:
        others = [name for name in result.results if against and name != against]
        differences = {"differences": {name: result.difference(name, against) for name in others}} if against else {}
        say_json(result.to_json() | differences)
    elif table or region or against:
        say(result.heading, err=True)
        typer.echo(result.table(table or "text", region=region or "all", against=against))
    else:
        say(result)


def _check_table(methods: list[str], style: str | None, against: str | None) -> None:
    from sen12builder.torch.evaluation.tables import table

    table("", {}, style or "text")
    if against and (against not in methods or len(methods) < 2):
        raise InputError("`against` names one of two or more methods. Give it as a `method` too.")


def _check_region(region: str | None, by: str | None, protocol: str | None) -> None:
    from sen12builder.torch.regions import REGIONS

    if protocol and region not in (None, "all"):
        raise InputError("A protocol scores whole images. Leave out `region` or `protocol`.")
    if region and not by and region not in REGIONS:
        raise InputError(unknown("region", region, REGIONS))


def _check_files(samples: str | None, files: list[Path | None], figure: Path | None) -> None:
    if figure and figure.suffix.lower() not in (".png", ".jpg", ".pdf", ".svg"):
        raise InputError(f"Give `figure` a name that ends in .png, .jpg, .pdf or .svg, not {figure.name}.")
    taken = [Path(samples).expanduser().resolve()] if samples else []
    for path in (file.expanduser().resolve() for file in (*files, figure) if file):
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(f"Cannot write {path}. Give a file in a folder that exists.")
        if path in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Give each option a file of its own.")
        taken.append(path)


def _properties(conditions: list[str]) -> dict[str, list[Any]] | None:
    """A value stands for its text, and for the number or truth that it spells."""
    allowed: dict[str, list[Any]] = defaultdict(list)
    for condition in conditions:
        key, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"{condition!r} is no condition. Give `where` as KEY=VALUE, such as climate=tropical.")
        allowed[key].append(text)
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(text), int | float):
                allowed[key].append(value)
    return allowed or None
