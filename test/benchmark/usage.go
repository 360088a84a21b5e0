package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// usage is the agent's cumulative resource usage. writes counts the requests that are not get, list or watch.
type usage struct{ cpu, serverCPU, requests, writes, watches float64 }

func readFile(path string) string { return string(requireValue(os.ReadFile(path))) }

func (b *bench) readUsage() (u usage) {
	for _, list := range requireValue(filepath.Glob("/proc/self/task/*/children")) {
		children, _ := os.ReadFile(list) // A thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			if name := readFile("/proc/" + child + "/comm"); name == "etcd\n" || name == "kube-apiserver\n" {
				u.serverCPU += readCPUSeconds(child)
			}
		}
	}
	if b.agent != nil {
		u.cpu = readCPUSeconds(strconv.Itoa(b.agent.Pid()))
	}
	for line := range strings.Lines(readFile(filepath.Join(b.logDir, "audit.log"))) {
		switch verb := gjson.Get(line, "verb").Str; {
		case verb == "watch" && gjson.Get(line, "stage").Str == "ResponseStarted":
			u.requests++
			u.watches++
		case verb == "watch":
			u.watches--
		case verb == "get" || verb == "list":
			u.requests++
		default:
			u.requests++
			u.writes++
		}
	}
	return u
}

func (b *bench) readUsageSince(before usage) usage {
	u := b.readUsage()
	return usage{u.cpu - before.cpu, u.serverCPU - before.serverCPU, u.requests - before.requests, u.writes - before.writes, u.watches}
}

// readUsageWhenIdle waits until the agent has sent no request for idlePeriod, and returns the usage since before.
func (b *bench) readUsageWhenIdle(before usage) usage {
	size, changed := int64(-1), time.Now()
	for start := changed; time.Since(changed) < *idlePeriod; time.Sleep(100 * time.Millisecond) {
		currentSize := requireValue(os.Stat(filepath.Join(b.logDir, "audit.log"))).Size()
		if b.isPolling {
			currentSize = int64(b.readUsage().writes)
		}
		if currentSize != size {
			size, changed = currentSize, time.Now()
		}
		if time.Since(start) > waitTimeout {
			b.t.Fatalf("timed out waiting for the agent to stop sending requests")
		}
	}
	return b.readUsageSince(before)
}

func readCPUSeconds(pid string) float64 {
	_, after, _ := strings.Cut(readFile("/proc/"+pid+"/stat"), ") ")
	fields := strings.Fields(after)
	return (requireValue(strconv.ParseFloat(fields[11], 64)) + requireValue(strconv.ParseFloat(fields[12], 64))) / 100
}

func (b *bench) recordPeakMemory() {
	_, after, _ := strings.Cut(readFile(fmt.Sprintf("/proc/%d/status", b.agent.Pid())), "VmHWM:")
	b.recordMetric("peak_mib", requireValue(strconv.ParseFloat(strings.Fields(after)[0], 64))/1024)
}
