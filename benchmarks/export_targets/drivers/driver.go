package main

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"syscall"
	"time"
)

const roundEvents = 50_000

type export struct {
	check   func(map[string]any) []string
	checkAt func(map[string]any, time.Time) []string
}

type job struct {
	Events  string
	Time    *int64
	Timed   int
	Seconds float64
}

func main() {
	var jobs []job
	must(json.Unmarshal(read("jobs.json"), &jobs))
	for number, job := range jobs {
		events := decode(job.Events, false)
		ids := checkAll(exports[number], events, job.Time)
		if !reflect.DeepEqual(ids, checkAll(exports[number], decode(job.Events, true), job.Time)) {
			panic("UseNumber changes the verdicts on " + job.Events)
		}
		best := 0.0
		for start, end := cpuSeconds(), cpuSeconds()+job.Seconds; job.Seconds > 0 && start < end; start = cpuSeconds() {
			for done := 0; done < roundEvents; done++ {
				exports[number].check(events[done%job.Timed])
			}
			if taken := (cpuSeconds() - start) / roundEvents * 1e9; best == 0 || taken < best {
				best = taken
			}
		}
		must(json.NewEncoder(os.Stdout).Encode(map[string]any{"ids": ids, "nanoseconds": best}))
	}
}

func checkAll(rules export, events []map[string]any, timeMs *int64) [][]string {
	ids := make([][]string, len(events))
	for row, event := range events {
		if timeMs == nil {
			ids[row] = append([]string{}, rules.check(event)...)
		} else {
			ids[row] = append([]string{}, rules.checkAt(event, time.UnixMilli(*timeMs))...)
		}
	}
	return ids
}

func decode(path string, useNumber bool) (events []map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(read(path)))
	if useNumber {
		decoder.UseNumber()
	}
	for decoder.More() {
		var event map[string]any
		must(decoder.Decode(&event))
		events = append(events, event)
	}
	return events
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func read(path string) []byte {
	content, err := os.ReadFile(path)
	must(err)
	return content
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
