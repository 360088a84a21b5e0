package logging

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func parseFlags(args ...string) (*Options, error) {
	var o Options

	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	o.AddFlags(flags)

	return &o, flags.Parse(args)
}

func newLogger(t *testing.T, args ...string) (logr.Logger, *strings.Builder) {
	t.Helper()

	o, err := parseFlags(args...)
	if err != nil {
		t.Fatal(err)
	}

	var out strings.Builder

	return zapr.NewLogger(o.newZap(&out)), &out
}

func TestLevels(t *testing.T) {
	for flag, expected := range map[string]string{
		"--log-level=info":  "error info",
		"--log-level=0":     "error info",
		"--log-level=DeBuG": "error info debug",
		"--log-level=2":     "error info debug lvl-2",
		"--log-level=1000":  "error info debug lvl-2 lvl-3 lvl-4 lvl-5 lvl-6 lvl-7",
		"--log-level=warn":  "error",
		"--log-level=fatal": "",
		"-v=10":             "error info",
	} {
		log, out := newLogger(t, flag)
		log.Error(errors.New("cause"), "message")

		for v := range 12 {
			log.V(v).Info("message")
		}

		var levels []string
		for line := range strings.Lines(out.String()) {
			levels = append(levels, strings.Split(line, "\t")[1])
		}

		NewWithT(t).Expect(strings.Join(levels, " ")).To(Equal(expected), flag)
		NewWithT(t).Expect(log.V(8).Enabled()).To(BeFalse(), "client-go would log bodies at %s", flag)
	}
}

func TestInvalidValuesAreRejected(t *testing.T) {
	for _, flag := range []string{"--log-level=-1", "--log-level=loud", "--log-level=1.5", "--log-encoder=xml"} {
		_, err := parseFlags(flag)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("must be")), flag)
	}
}

func TestConsoleDiffHasItsFieldsOnTheNextLine(t *testing.T) {
	for _, diff := range []string{"-a\n+b\n", "-a\n+b"} {
		log, out := newLogger(t)
		log.Info("Logging the diff:\n"+diff, "name", "p", "objName", "c")

		NewWithT(t).Expect(out.String()).To(MatchRegexp(
			`^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d{4})\tinfo\tpolicy-agent\tlogging/logging_test.go:\d+\t` +
				`Logging the diff:\n-a\n\+b\n\t\{"name": "p", "objName": "c"\}\n$`))
	}
}

func TestObjectsAreLoggedByName(t *testing.T) {
	body := map[string]any{"metadata": map[string]any{"namespace": "ns", "name": "s"}, "data": "hunter2"}
	secret := &corev1.Secret{
		Namespace: "ns", Name: "s", StringData: map[string]string{"k": "hunter2"},
	}

	for _, object := range []any{secret, body, &unstructured.Unstructured{Object: body}, unstructured.Unstructured{Object: body}} {
		log, out := newLogger(t, "--log-encoder=json")
		log.WithValues("first", object).Info("message", "second", object)

		NewWithT(t).Expect(out.String()).To(HaveSuffix(`"msg":"message","first":"ns/s","second":"ns/s"}`+"\n"), "%T", object)
	}
}
