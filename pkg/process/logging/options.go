package logging

import (
	"errors"
	"flag"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// Options configure the log level and format. The zero value logs at info in the console format.
type Options struct {
	level level
	json  encoding
	// klogVerbosity is the verbosity of the Kubernetes libraries.
	klogVerbosity int32
}

// AddFlags adds --log-level, --log-encoder, -v and, hidden, the rest of klog's flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Var(&o.level, "log-level",
		"debug, info, warn, error, dpanic, panic, fatal, or a number: 0 is info, 1 is debug, higher is more verbose")
	flags.Var(&o.json, "log-encoder", "console or json")
	flags.Int32VarP(&o.klogVerbosity, "v", "v", 0, "verbosity of the Kubernetes client libraries")

	newKlogFlagSet().VisitAll(func(f *flag.Flag) {
		if f.Name != "v" {
			hiddenFlag := pflag.PFlagFromGoFlag(f)
			hiddenFlag.Hidden = true
			flags.AddFlag(hiddenFlag)
		}
	})
}

func newKlogFlagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)

	return flags
}

// level is the value of --log-level. Verbosity n is zap's level -n.
type level zapcore.Level

func (*level) Type() string { return "level" }

func (l *level) String() string { return formatLevel(zapcore.Level(*l)) }

func (l *level) Set(text string) error {
	if n, err := strconv.ParseUint(text, 10, 32); err == nil {
		*l = -level(min(n, maxVerbosity))

		return nil
	}

	namedLevel, err := zapcore.ParseLevel(strings.ToLower(text))
	if err != nil {
		return errors.New("must be debug, info, warn, error, dpanic, panic, fatal or a number from 0")
	}

	*l = level(namedLevel)

	return nil
}

func formatLevel(l zapcore.Level) string {
	if l < zapcore.DebugLevel {
		return "lvl" + strconv.Itoa(int(l))
	}

	return l.String()
}

// encoding is the value of --log-encoder: true for JSON.
type encoding bool

func (*encoding) Type() string { return "format" }

func (e *encoding) String() string {
	if *e {
		return "json"
	}

	return "console"
}

func (e *encoding) Set(text string) error {
	if text != "console" && text != "json" {
		return errors.New("must be console or json")
	}

	*e = text == "json"

	return nil
}
