from browser_fixtures import (  # noqa: F401
    browser,
    running_internet,
    running_website,
    shared_browser,
    website,
)
