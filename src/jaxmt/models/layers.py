"""TRANSITIONAL."""

from jaxmt.models.dropout import Dropout as Dropout
