"""SQL dialects: identifiers, literals and the conversion of input columns."""
