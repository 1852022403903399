"""The events protocol as plain loops and scikit-learn calls, sharing no code with foreseal."""

import numpy as np
from sklearn import metrics


def best_threshold(labels, scores):
    usable = ~np.isnan(labels + scores)
    truth, scores = labels[usable] == 1, scores[usable]

    def f1(cut):
        return 2 * np.sum(truth & (scores >= cut)) / (np.sum(scores >= cut) + np.sum(truth))

    return max(set(scores), key=lambda cut: (f1(cut), cut))


def runs(hours, flags, max_gap=None):
    """Lists of flagged hours. `hours` are those that are not masked."""
    found, previous = [], None
    for hour in hours:
        if flags[hour]:
            joined = previous is not None and flags[previous]
            if not joined or (max_gap is not None and hour - previous - 1 > max_gap):
                found.append([])
            found[-1].append(hour)
        previous = hour
    return found


class Oracle:
    """One model on the given hours, with NaN for a masked label or a failed score."""

    def __init__(self, labels, scores, threshold, hours, max_gap=None):
        usable = [hour for hour in hours if not np.isnan(labels[hour])]
        self.rows = [hour for hour in usable if not np.isnan(scores[hour])]
        self.days = sorted({hour // 24 for hour in usable})
        self.labels, self.scores, self.alarms = labels, scores, scores >= threshold
        events = runs(usable, labels == 1, max_gap)
        self.events = [event for event in events if not np.isnan(scores[event]).all()]
        self.false_runs = [r for r in runs(self.rows, self.alarms, max_gap) if not labels[r].any()]

    def drawn(self, seed, replicates):
        count = len(self.days)
        picks = np.random.PCG64(seed).random_raw(replicates * count) % count
        return np.array(self.days)[picks.astype(int).reshape(replicates, count)]

    def measure(self, days, only=None):
        rows = [hour for day in days for hour in self.rows if hour // 24 == day]
        events = [event for day in days for event in self.events if event[0] // 24 == day]
        truth, scores, alarms = self.labels[rows] == 1, self.scores[rows], self.alarms[rows]
        delays = [e[np.argmax(self.alarms[e])] - e[0] for e in events if self.alarms[e].any()]
        formulas = {
            "event_recall": lambda: len(delays) / len(events),
            "false_event_runs": lambda: sum(r[0] // 24 == d for d in days for r in self.false_runs),
            "detection_delay": lambda: 3600 * np.mean(delays),
            "roc_auc": lambda: metrics.roc_auc_score(truth, scores),
            "pr_auc": lambda: metrics.average_precision_score(truth, scores),
            "precision": lambda: metrics.precision_score(truth, alarms),
            "recall": lambda: metrics.recall_score(truth, alarms),
            "f1": lambda: metrics.f1_score(truth, alarms),
            "balanced_accuracy": lambda: metrics.balanced_accuracy_score(truth, alarms),
            "mcc": lambda: metrics.matthews_corrcoef(truth, alarms),
            "brier": lambda: metrics.brier_score_loss(truth, scores),
            "false_alarm_rate": lambda: np.mean(alarms[~truth]),
            "miss_rate": lambda: np.mean(~alarms[truth]),
            "true_positives": lambda: np.sum(truth & alarms),
            "false_positives": lambda: np.sum(~truth & alarms),
            "false_negatives": lambda: np.sum(truth & ~alarms),
            "true_negatives": lambda: np.sum(~truth & ~alarms),
        }
        return {name: formulas[name]() for name in only or formulas}
