"""Says in words how a variant is made from other models."""

from jaxmt.reports.cells import format_settings
from jaxmt.studies.results import Dependency, VariantResult


def describe_pipeline(variant: VariantResult) -> str:
    """Return a text such as "starts from base; adds mono.fr back-translated by reverse".

    It is empty for a variant that needs no other model.
    """
    steps = []
    generated_texts = []
    for need in variant.needs:
        if need.role == "ensemble":
            steps.append(f"ensemble of the seeds of {need.variant}")
        elif need.role == "parent":
            steps.append(f"starts from {need.variant}")
        else:
            generated_texts.append(_describe_generated_text(need))
    if generated_texts:
        verb = "trains only on" if variant.only_generated_text else "adds"
        steps.append(f"{verb} {' and '.join(generated_texts)}")
    return "; ".join(steps)


def is_ensemble(variant: VariantResult) -> bool:
    """Return whether a variant is one model that is made of all the seeds of another."""
    return any(need.role == "ensemble" for need in variant.needs)


def _describe_generated_text(need: Dependency) -> str:
    verb = "back-translated" if need.role == "source" else "translated"
    options = f" ({format_settings(need.decode)})" if need.decode else ""
    return f"{need.text or 'text'} {verb} by {need.variant}{options}"
