"""What the pages of every interface share: who may open them, forms and template tags."""
