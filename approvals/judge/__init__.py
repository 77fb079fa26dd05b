"""Models, and the judge that advises reviewers."""
