"""A real, headless Chromium."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from selenium.webdriver import ActionChains, Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.remote.webelement import WebElement

from .processes import tool

# Older releases of Selenium have only some types.
_Options: Any = ChromeOptions
_Chains: Any = ActionChains

# Left to itself, Chromium calls Google's servers as it starts.
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    "--disable-lcd-text",
]


class Browser:
    def __init__(self, profile: Path) -> None:
        options = _Options()
        options.binary_location = tool("chromium")
        # Chromium's sandbox refuses to run as root.
        for flag in [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self._driver: Any = Chrome(service=Service(tool("chromedriver")), options=options)

    def close(self) -> None:
        self._driver.quit()

    def open(self, page: Path, *, width: int = 1400, height: int = 900, dark: bool = False) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.devtools("Emulation.setEmulatedMedia", {"features": [scheme]})
        self._driver.get(page.as_uri())

    def devtools(self, command: str, arguments: Mapping[str, object]) -> Any:
        return self._driver.execute_cdp_cmd(command, arguments)

    def run(self, script: str, *arguments: object) -> Any:
        """Runs the body of a JavaScript function, and waits for the promise that it may return."""
        return self._driver.execute_script(script, *arguments)

    def find(self, selector: str) -> WebElement:
        element: WebElement = self._driver.find_element("css selector", selector)
        return element

    def each(self, selector: str, expression: str = "e.textContent") -> list[Any]:
        """The value of `expression` for each element `e` that matches."""
        return list(
            self.run(f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)
        )

    def text(self, selector: str) -> str:
        """What the one element that matches shows, with each run of white space as one space."""
        (text,) = self.each(selector, "e.innerText")
        return " ".join(text.split())

    def press(self, *keys: str) -> None:
        """Types at whatever has the focus."""
        _Chains(self._driver).send_keys(*keys).perform()

    def is_in_view(self, selector: str) -> bool:
        """Whether the middle of the first element that matches is on the screen, and not covered."""
        script = """const e = document.querySelector(arguments[0]), box = e.getBoundingClientRect();
            return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))"""
        return bool(self.run(script, selector))

    def messages(self) -> list[str]:
        """What the console has shown since the last call, such as errors and refused requests."""
        return [entry["message"] for entry in self._driver.get_log("browser")]

    def requests(self) -> list[str]:
        """The addresses that pages from files have asked for since the last call, their own included."""
        events = [json.loads(entry["message"])["message"] for entry in self._driver.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        return [each["request"]["url"] for each in sent if each["documentURL"].startswith("file:")]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(self._driver.get_screenshot_as_png())
