"""Templates that a test builds for itself."""

from contextlib import contextmanager

from cli import HOME, dayfly

STORE = HOME / "templates"


@contextmanager
def template(name, folder, recipe, *flags, **options):
    (folder / f"{name}.recipe").write_text(recipe)
    try:
        dayfly("template", "build", name, *flags, cwd=folder, **options)
        yield name
    finally:
        dayfly("template", "rm", name, status=None)


def leftovers():
    """Returns the drafts and lock files that are in the template store."""
    return [*STORE.glob(".*"), *STORE.glob("*/bake.new")]
