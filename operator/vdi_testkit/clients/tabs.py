"""A browser tab with the same few actions in Chromium and in Firefox, so that one test can run in both.

Elements are named by XPath, which both drivers understand and which can match text.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import urljoin

from playwright.sync_api import Page
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

from vdi_testkit.waiting import TIMEOUT


class Tab(ABC):
    """A method that takes an XPath first waits until a visible element matches it."""

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def goto(self, path: str) -> None: ...

    @abstractmethod
    def wait_for(self, xpath: str) -> None: ...

    @abstractmethod
    def click(self, xpath: str) -> None: ...

    @abstractmethod
    def fill(self, xpath: str, text: str) -> None: ...

    @abstractmethod
    def type(self, text: str) -> None:
        """Press the keys of this text, wherever the focus is. A newline is Enter."""

    @abstractmethod
    def evaluate(self, function: str) -> Any:
        """Call a JavaScript function in the page, and return its result."""

    @abstractmethod
    def new_tab(self) -> Self:
        """Open a blank tab that shares this one's cookies."""


class PlaywrightTab(Tab):
    def __init__(self, page: Page) -> None:
        self._page = page

    @property
    def url(self) -> str:
        return self._page.url

    def goto(self, path: str) -> None:
        self._page.goto(path)

    def wait_for(self, xpath: str) -> None:
        try:
            self._page.locator(xpath).filter(visible=True).first.wait_for()
        except PlaywrightTimeout as error:
            error.add_note(f"The page says: {self._page.inner_text('body')!r}")
            raise

    def click(self, xpath: str) -> None:
        self._page.locator(xpath).filter(visible=True).click()

    def fill(self, xpath: str, text: str) -> None:
        self._page.locator(xpath).filter(visible=True).fill(text)

    def type(self, text: str) -> None:
        self._page.keyboard.type(text)

    def evaluate(self, function: str) -> Any:
        return self._page.evaluate(function)

    def new_tab(self) -> Self:
        return self.__class__(self._page.context.new_page())


class SeleniumTab(Tab):
    """The driver's current tab. Paths are relative to `base_url`."""

    def __init__(self, driver: WebDriver, base_url: str) -> None:
        self._driver = driver
        self._base_url = base_url
        self._handle = driver.current_window_handle

    @property
    def url(self) -> str:
        return self._activate().current_url

    def goto(self, path: str) -> None:
        self._activate().get(urljoin(self._base_url, path))

    def wait_for(self, xpath: str) -> None:
        self._act_on(xpath, lambda _: None)

    def click(self, xpath: str) -> None:
        self._act_on(xpath, WebElement.click)

    def fill(self, xpath: str, text: str) -> None:
        self._act_on(xpath, WebElement.clear)
        self._act_on(xpath, lambda element: element.send_keys(text))

    def type(self, text: str) -> None:
        ActionChains(self._activate()).send_keys(text.replace("\n", Keys.RETURN)).perform()

    def evaluate(self, function: str) -> Any:
        return self._activate().execute_script(f"return ({function})()")

    def new_tab(self) -> Self:
        self._activate().switch_to.new_window("tab")
        return self.__class__(self._driver, self._base_url)

    def _activate(self) -> WebDriver:
        if self._driver.current_window_handle != self._handle:
            self._driver.switch_to.window(self._handle)
        return self._driver

    def _act_on(self, xpath: str, action: Callable[[WebElement], None]) -> None:
        def act(driver: WebDriver) -> bool:
            for element in driver.find_elements(By.XPATH, xpath):
                if element.is_displayed():
                    action(element)
                    return True
            return False

        # An element may be redrawn, or its page left, between the search and the action. Playwright waits
        # that out by itself.
        wait = WebDriverWait(self._activate(), TIMEOUT, 0.1, ignored_exceptions=[WebDriverException])
        wait.until(act, f"{xpath} did not become usable")
