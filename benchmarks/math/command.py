"""`repro corpus`. Only click is imported at the top, since `repro --help` loads this file."""

from pathlib import Path

import click


@click.group()
def corpus() -> None:
    """Build and search the math corpus."""


@corpus.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Default: the corpus `paper`.")
@click.option("--skip", metavar="SOURCE", multiple=True, help="Leave a source out.")
@click.option(
    "--copy",
    "copies",
    metavar="SOURCE FILE",
    type=(str, click.Path(exists=True, dir_okay=False, path_type=Path)),
    multiple=True,
    help="Read a source from a JSON Lines, CSV or Parquet file, not from Hugging Face.",
)
@click.option("--dense", is_flag=True, help="Embed it now, not at the first dense search.")
def build(out: Path | None, skip: tuple[str, ...], copies: tuple[tuple[str, Path], ...], dense: bool) -> None:
    """Build the paper's corpus from its eight sources, and report what was removed. Repeat to resume."""
    from collections import Counter

    from repro import embed

    from .retrieval.library import paper_folder
    from .retrieval.paper import build_paper
    from .tasks import olympiad

    if dense:
        embed([])  # a missing extra should show before the download, not after
    index, downloads = build_paper(out or paper_folder(), skip, dict(copies))
    clean = olympiad(corpus=index.folder).corpus
    removed, kept = Counter((entry["source"], entry["rule"]) for entry in clean.removed), clean.sources()
    row = "{:<18}" + "{:>11}" * 6
    click.echo(row.format("source", "read", "filtered", "duplicate", "prefix", "jaccard", "kept"))
    for download in downloads:
        name, state = download.source.name, download.state
        counts = [state["read"], state["filtered"], state["read"] - state["filtered"] - state["kept"]]
        counts += [removed[name, "prefix"], removed[name, "jaccard"], kept.get(name, 0)]
        click.echo(row.format(name, *(f"{count:,}" for count in counts)))
    click.echo(f"\n{len(clean):,} problems in {index.folder}")
    click.echo(f"Those that repeat the olympiad task's search and test sets are listed in {clean.report}")
    if dense:
        clean.vectors()


@corpus.command()
@click.argument("query")
@click.option("--corpus", "name", default="starter", show_default=True, help="A name, a path or hf:<id>.")
@click.option("-k", type=click.IntRange(1, 200), default=3, show_default=True, help="How many to show.")
def search(query: str, name: str, k: int) -> None:
    """Print the best BM25 matches as JSON lines, from the whole corpus: no task's problems are removed."""
    import json

    from .retrieval.corpus import Corpus
    from .retrieval.library import open_index

    for hit in Corpus(open_index(name), {}).search(query, k):
        click.echo(json.dumps(hit))
