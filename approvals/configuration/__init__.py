"""The one current configuration: numbered revisions in the database, each with the file's layer and the browser's."""
