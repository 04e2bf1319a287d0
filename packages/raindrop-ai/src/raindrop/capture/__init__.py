"""What an integration calls. Each module here is part of the published interface."""
