"""A short run, carried to its verdict by scripted agents."""


def reviewed_run(hive, agents, text="Ship it", *, unsafe=False):
    """Its first claimed step fails once. `text` goes into every field that the agents write."""
    run = hive.post("/runs", flow="review", objective=text, agents=[agent.name for agent in agents])
    finding = {"claim": text, "category": "safety", "severity": "violation", "path": text, "recommendation": text}
    outputs = {
        "review": {"findings": [finding] * unsafe},
        "verify": {"verdict": "confirmed", "reason": text},
        "synthesize": {"summary": text},
    }
    failed = False
    while run["status"] == "running":
        for agent in agents:
            if step := agent.post("/steps/claim"):
                report = {"output": outputs[step["kind"]]} if failed else {"error": text}
                agent.post(f"/steps/{step['id']}/{'complete' if failed else 'fail'}", attempt=step["attempt"], **report)
                failed = True
        run = hive.get(f"/runs/{run['id']}")
    return run
