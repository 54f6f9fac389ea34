package admit

import (
	"os"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
)

// Remind has the next heartbeats pass these on to their users, who may have no daemon of their own.
func (g *Gate) Remind(reminders []machine.Reminder) {
	g.reminders = reminders[:min(len(reminders), ledger.MostReminders)]
}

// Reminders reads those for this user. A ledger that cannot be read has none.
func Reminders(paths config.Paths) []machine.Reminder {
	queues, _ := ledger.QueuesWithReminders(paths.Ledger)
	return remindersFor(os.Geteuid(), queues)
}

// remindersFor gives one for each process, and only a few, since any user can write them.
func remindersFor(uid int, queues []ledger.Queue) (reminders []machine.Reminder) {
	const most = 3
	for _, queue := range queues {
		for _, r := range queue.Reminders {
			told := slices.ContainsFunc(reminders, func(earlier machine.Reminder) bool { return earlier.PID == r.PID })
			if r.UID == uid && !told && len(reminders) < most {
				reminders = append(reminders, r)
			}
		}
	}
	return reminders
}
