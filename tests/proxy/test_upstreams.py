"""From variables and options to addresses. Nothing here connects."""

import pytest

from raindrop_playground.proxy.upstreams import BadUpstream, configured, in_dotenv_files, variables


def addresses(environ, *options):
    return {upstream.variable: str(upstream.url) for upstream in configured(environ, options)}


def test_an_unset_or_empty_variable_means_the_default():
    assert addresses({"OPENAI_BASE_URL": " "}) == {
        "OPENAI_BASE_URL": "https://api.openai.com/v1",
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
        "OLLAMA_HOST": "http://127.0.0.1:11434",
    }


@pytest.mark.parametrize("rival", ["OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"])
def test_calls_meant_for_a_private_server_are_not_turned_to_the_default(rival):
    found = addresses({rival: "https://private.test"})
    assert found[rival] == "https://private.test"
    assert "OPENAI_BASE_URL" not in found


def test_the_variables_that_dotenv_files_set(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / ".env").mkdir()  # a virtual environment
    (project / ".env.example").write_text("SAMPLE=http://a")
    (project / ".env.local").write_text('export LOCAL = "http://a"\n# COMMENTED=http://a\nEMPTY=\nQUOTES=""\n')
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfABOVE=http://a\r\nBLANK=\r\n# caf\xe9\r\n")
    found = {name: file for name, file in in_dotenv_files(project).items() if file.is_relative_to(tmp_path)}
    assert found == {"ABOVE": tmp_path / ".env", "LOCAL": project / ".env.local"}


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("box", "http://box:11434"),
        ("0.0.0.0:9", "http://0.0.0.0:9"),
        (":9", "http://127.0.0.1:9"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box/ollama", "https://box/ollama"),
    ],
)
def test_ollamas_short_forms(value, url):
    assert addresses({"OLLAMA_HOST": value})["OLLAMA_HOST"] == url


@pytest.mark.parametrize(
    ("name", "variable", "prefix"),
    [
        ("groq", "GROQ_BASE_URL", "/groq/v1"),
        ("my-lab", "MY_LAB_BASE_URL", "/my_lab/v1"),
        ("Gemini", "GOOGLE_GEMINI_BASE_URL", "/gemini/v1"),
        ("CO_API_URL", "CO_API_URL", "/co_api_url/v1"),
    ],
)
def test_an_option_names_a_variable(name, variable, prefix):
    upstreams = configured({}, [f"{name}=https://models.test/api/v1"])
    assert variables(upstreams, 9, {})[variable] == f"http://127.0.0.1:9{prefix}"


@pytest.mark.parametrize(
    "option", ["groq", "=http://s3cret", "a/b=http://s3cret", "a=s3cret", "a=ftp://s3cret", "a=http://s3cret:port"]
)
def test_a_bad_option_is_refused_without_quoting_it(option):
    with pytest.raises(BadUpstream, match=r"NAME=URL|A_BASE_URL") as refused:
        configured({}, [option])
    assert "s3cret" not in str(refused.value)


@pytest.mark.parametrize("path", ["/anthropic/v1/messages", "/anthropic/messages"])
def test_anthropics_own_address_serves_clients_that_expect_v1_in_the_variable(path):
    assert str(configured({})[1].target(path, "beta=true")) == "https://api.anthropic.com/v1/messages?beta=true"


def test_the_program_bypasses_a_network_proxy_to_reach_ours():
    assert variables([], 9, {}) == {}
    assert variables([], 9, {"HTTPS_PROXY": "http://gate.test", "no_proxy": "intra.test"}) == {
        "NO_PROXY": "intra.test,127.0.0.1",
        "no_proxy": "intra.test,127.0.0.1",
    }
