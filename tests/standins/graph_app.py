"""A LangGraph pipeline that MLflow's autolog traces. It knows nothing of driftlab.

Its planner and generator call the model at `url`. `drifting` names the step that varies.
"""

import itertools
from typing import TypedDict

import mlflow
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph


class State(TypedDict, total=False):
    question: str
    plan: str
    documents: list[str]
    answer: str


def build(url, drifting=None):
    mlflow.langchain.autolog()
    model = ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key="none")
    turns = itertools.count()

    def noise(step):
        return f" {next(turns) % 2}" if step == drifting else ""

    def planner(state):
        return {"plan": model.invoke(f"Plan: {state['question']}").content + noise("planner")}

    def retriever(state):
        return {"documents": [f"On {state['plan']}{noise('retriever')}"]}

    def generator(state):
        return {"answer": model.invoke(f"Use {state['documents']}").content + noise("generator")}

    graph = StateGraph(State).add_sequence([planner, retriever, generator])
    app = graph.add_edge(START, "planner").add_edge("generator", END).compile()

    def answer(question):
        return app.invoke({"question": question})["answer"]

    return answer
