"""Four algorithms make different mistakes on digits. A vote needs weights to match the best.

The plain majority beats three of them, but the weak members drag it below the SVM. Weights learnt
from out-of-fold predictions favour the SVM, and draw level with it.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastml.ensemble import VotingClassifier
from fastml.naive_bayes import GaussianNB
from fastml.neural_network import MLPClassifier
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier

MEMBERS = [
    ("SVM", SVC()),
    ("tree", DecisionTreeClassifier(random_state=0)),
    ("MLP", MLPClassifier(max_iter=1000, random_state=0)),
    ("Bayes", GaussianNB(var_smoothing=0.1)),
]

if __name__ == "__main__":
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.5, random_state=0)
    majority = VotingClassifier(MEMBERS).fit(X, y)
    learnt = VotingClassifier(MEMBERS, weights="cv").fit(X, y)

    names = [name for name, _ in MEMBERS]
    answers = [member.predict(X_test) for member in majority.estimators_]
    print(f"{'':33}share of rows on which it differs from")
    print(f"{'':15}{'accuracy':>9}{'weight':>8}" + "".join(f"{name:>8}" for name in names))
    for name, own, weight in zip(names, answers, learnt.weights_, strict=True):
        differences = "".join(f"{(own != other).mean():8.3f}" for other in answers)
        print(f"{name:15}{(own == y_test).mean():9.3f}{weight:8.2f}{differences}")
    print(f"{'majority':15}{majority.score(X_test, y_test):9.3f}")
    print(f"{'learnt weights':15}{learnt.score(X_test, y_test):9.3f}")
