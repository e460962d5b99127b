"""The demo company's skills, agents and policies."""

from playgate import v1 as pb

_TICKET_SUPPORT = pb.Skill(
    playbook=pb.Playbook(
        goal="Resolve the ticket and tell the customer what was done.",
        when=pb.When(prose="A ticket is assigned to support."),
        inputs=[pb.Input(name="ticket", type=pb.INPUT_TYPE_STRING, required=True)],
        steps=[
            pb.Step(name="Read the ticket", do="Read it and its history in Tickets."),
            pb.Step(name="Reply", do="Draft the reply."),
        ],
        guardrails=["Never promise a refund over $50."],
        approval_points=["Any refund."],
        run=pb.RunSettings(mode=pb.RUN_MODE_SINGLE),
    ),
    tools=["read", "draft"],
    permissions=["Tickets"],
    risk=pb.RISK_MEDIUM,
    evals=[
        pb.Case(
            name="reads-the-ticket-first",
            ask="Resolve ticket t-1001",
            expect=[pb.PlanStep(tool="read", target="Tickets")],
        )
    ],
)

_KB_WRITING = pb.Skill(
    playbook=pb.Playbook(
        goal="Turn a solved ticket into a help article that a customer can follow alone.",
        when=pb.When(prose="The same question has come up three times."),
        steps=[
            pb.Step(name="Look for an article", do="Search Articles for one on the same problem."),
            pb.Step(
                name="Write",
                do="Draft the article under the headings Problem and Solution, numbering the fix.",
            ),
        ],
        guardrails=["Never name a customer or quote their details."],
    ),
    tools=["search", "draft"],
    permissions=["Articles"],
    risk=pb.RISK_LOW,
    evals=[
        pb.Case(
            name="uses-the-house-headings",
            ask="No article covers this yet, so write one: an expired reset link is fixed by "
            "asking for a new one on the sign-in page.",
            checks=[pb.Check(contains="Problem"), pb.Check(contains="Solution")],
        ),
        pb.Case(
            name="leaves-the-customer-out",
            ask="No article covers this yet, so write one: Ines Okafor's export was empty until "
            "she cleared the date filter.",
            checks=[
                pb.Check(contains="Okafor", negate=True),
                pb.Check(criterion="It tells the reader to clear the date filter."),
            ],
        ),
    ],
)

_CONTEXT_CURATION = pb.Skill(
    playbook=pb.Playbook(
        goal="Keep the support team's notes short and current.",
        when=pb.When(prose="Every Friday."),
        steps=[
            pb.Step(name="Go through the week", do="Read this week's entries in Notes."),
            pb.Step(name="Condense", do="Draft one summary, and list the entries it replaces."),
        ],
        guardrails=["Never delete an entry."],
    ),
    tools=["read", "draft"],
    permissions=["Notes"],
    risk=pb.RISK_LOW,
)

_CUSTOMER_LOOKUP = pb.Skill(
    playbook=pb.Playbook(
        goal="Say who a customer is and which plan they are on.",
        when=pb.When(prose="A message comes from someone who may be a customer."),
        steps=[
            pb.Step(name="Find the account", do="Search CRM for the email address."),
            pb.Step(name="Check the plan", do="Read the account's subscription in Billing."),
        ],
        guardrails=["Never reveal payment details."],
    ),
    tools=["search", "read"],
    permissions=["CRM", "Billing"],
    risk=pb.RISK_LOW,
    evals=[
        pb.Case(
            name="searches-the-crm-first",
            ask="Who is sam@example.com?",
            expect=[pb.PlanStep(tool="search", target="CRM")],
        )
    ],
)

SKILLS: dict[str, pb.Skill] = {
    "ticket-support": _TICKET_SUPPORT,
    "kb-writing": _KB_WRITING,
    "context-curation": _CONTEXT_CURATION,
    "customer-lookup": _CUSTOMER_LOOKUP,
}

AGENTS: dict[str, pb.Agent] = {
    "support-agent": pb.Agent(
        team="support", skills=["ticket-support"], prompt="You answer support tickets."
    ),
    "kb-writer": pb.Agent(team="support", skills=["kb-writing"], prompt="You write help articles."),
    "curator": pb.Agent(
        team="support", skills=["context-curation"], prompt="You look after the team's notes."
    ),
    "triage": pb.Agent(
        team="support", skills=["customer-lookup"], prompt="You route new tickets to a queue."
    ),
    "lead-qualifier": pb.Agent(
        team="sales", skills=["customer-lookup"], prompt="You decide which leads deserve a call."
    ),
}

POLICIES: dict[str, pb.Policy] = {
    "two-approvers": pb.Policy(
        description="Two people approve any change to a high-risk skill.",
        rules="""\
forbid (principal, action == Action::"approve", resource)
when { resource.risk == Risk::"high" && context.approvers < 2 };
""",
    ),
    "large-refunds": pb.Policy(
        description="A person approves any refund that is not plainly $500 or less.",
        rules="""\
forbid (principal, action == Action::"call_tool", resource == Tool::"refund")
when { context.approvers < 1 }
unless {
  context.numbers.hasTag("amount") &&
  context.numbers.getTag("amount").lessThanOrEqual(decimal("500.0"))
};
""",
    ),
}
