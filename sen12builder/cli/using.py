"""The commands that work on a built dataset."""

import json
from typing import Annotated, Any

import typer

from sen12builder.cli import options

app = typer.Typer()


@app.command()
def mask(
    dataset: options.DatasetPath = "dataset",
    masker: Annotated[str | None, typer.Option(help="By default the dataset's own, in today's version.")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compute a dataset's masks again from its stored pixels, with no download."""
    from sen12builder.pipeline.mask import remask

    typer.echo(remask(dataset, masker, scheduler=scheduler))


@app.command()
def verify(
    dataset: options.DatasetPath = "dataset",
    repair: Annotated[
        bool, typer.Option("--repair", help="Remove damaged sites, for the next build to make anew.")
    ] = False,
) -> None:
    """Check every checksum of a dataset, and its indexes."""
    from sen12builder.pipeline.verify import verify

    verdict = verify(dataset, repair=repair)
    typer.echo(verdict)
    raise typer.Exit(int(bool(verdict.damaged)))


@app.command()
def info(dataset: options.DatasetPath = "dataset", as_json: options.Json = False) -> None:
    """Show what a dataset holds."""
    from sen12builder.store.dataset import Dataset
    from sen12builder.store.summary import describe, summarise

    figures = summarise(Dataset(dataset))
    typer.echo(json.dumps(figures, indent=2) if as_json else describe(figures))


@app.command()
def report(
    dataset: options.DatasetPath = "dataset",
    out: Annotated[str | None, typer.Option(help="A folder for it.", show_default="DATASET/report")] = None,
    timelines: Annotated[int, typer.Option(help="Draw the most suspect sites, up to this many.", metavar="N")] = 100,
    site: Annotated[list[str] | None, typer.Option(help="Also draw this site. May be repeated.", metavar="ID")] = None,
) -> None:
    """Write HTML pages that show a dataset, and open from disk."""
    from sen12builder.report import report

    typer.echo(f"Open {report(dataset, out, timelines=timelines, sites=site or ())}")


@app.command()
def export(
    dataset: options.DatasetPath = "dataset",
    out: Annotated[str, typer.Option(help="A folder or an object-store URL.", metavar="PATH")] = "geotiff",
    layout: Annotated[str, typer.Option(help="series, with a STAC catalog, or triplets.")] = "series",
    site: Annotated[list[str] | None, typer.Option(help="Only this site. May be repeated.", metavar="ID")] = None,
    split: Annotated[str, typer.Option(help="train, val, test or all.")] = "all",
    start: Annotated[str | None, typer.Option(help="The first day.", metavar="YYYY-MM-DD")] = None,
    end: Annotated[str | None, typer.Option(help="The last day.", metavar="YYYY-MM-DD")] = None,
    patch: Annotated[int | None, typer.Option(help="A triplet's side.", show_default="256", metavar="PX")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write Cloud-Optimized GeoTIFFs at full depth, with every band."""
    from sen12builder.export import export

    chosen: dict[str, Any] = {"sites": site or (), "split": split, "start": start, "end": end}
    typer.echo(export(dataset, out, layout=layout, patch=patch, scheduler=scheduler, **chosen))


@app.command()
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
    as_json: options.Json = False,
) -> None:
    """Score baselines or a model's predictions on a split's fixed samples."""
    from sen12builder.torch import evaluate
    from sen12builder.torch.baselines import BASELINES

    samples: dict[str, Any] = {"task": task, "inputs": inputs, "patch": patch, "bands": bands}
    result = evaluate(dataset, method or list(BASELINES), split=split, metrics=metrics, device=device, **samples)
    typer.echo(json.dumps(vars(result), indent=2) if as_json else result)
