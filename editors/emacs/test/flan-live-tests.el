;;; flan-live-tests.el --- Tests with Eglot, the server and a running program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The binaries are those in the directory that FLAN_BIN names.

;;; Code:

(require 'ert)
(require 'flan-mode)
(require 'flan-mode-tests)

(defvar flan-test-source nil "The buffer of the program's source.")
(defvar flan-test-output nil "The buffer of the running program.")

(defmacro flan-test-wait (form)
  "Wait until FORM is non-nil, and return its value."
  `(let ((deadline (+ (float-time) 60)) found)
     (while (and (not (setq found ,form)) (< (float-time) deadline))
       (save-current-buffer (accept-process-output nil 0.05)))
     (or found (should ,form))))

(defun flan-test-shows (buffer regexp)
  "Wait for REGEXP in BUFFER, and return group 1 of its last match."
  (cl-flet ((text () (if (get-buffer buffer) (with-current-buffer buffer (buffer-string)) "")))
    (flan-test-wait (string-match-p regexp (text))))
  (with-current-buffer buffer
    (save-excursion (goto-char (point-max)) (re-search-backward regexp) (match-string 1))))

(defun flan-test-status (regexp)
  "Wait for REGEXP in the mode line."
  (with-current-buffer flan-test-source
    (flan-test-wait (string-match-p regexp (or (flan--mode-line) "")))))

(defun flan-test-press (keys)
  "Run the command on KEYS.  Batch mode has no command loop."
  (let ((last-command-event (aref (kbd keys) (1- (length (kbd keys))))))
    (call-interactively (key-binding (kbd keys)))))

(defun flan-test-goto (text)
  "Move to the end of the first TEXT."
  (goto-char (point-min))
  (search-forward text))

(defun flan-test-replace (old new)
  "Replace each OLD with NEW in the source."
  (set-buffer flan-test-source)
  (goto-char (point-min))
  (while (search-forward old nil t) (replace-match new t t)))

(defun flan-test-request (method params)
  "Return the answer to METHOD with PARAMS."
  (with-current-buffer flan-test-source
    (jsonrpc-request (flan--current-server) method params :timeout 60)))

(defun flan-test-eval (code)
  "Return the printed value of CODE."
  (plist-get (flan-test-request :flan/eval `(:code ,code)) :value))

(defun flan-test-pid ()
  "Return the pid of the attached program, or nil."
  (with-current-buffer flan-test-source
    (plist-get (flan--program (flan--current-server)) :pid)))

(defun flan-test-diagnostic (regexp)
  "Wait for a diagnostic that matches REGEXP, and return it."
  (set-buffer flan-test-source)
  (flan-test-wait
   (progn (flymake-start)
          (cl-find-if (lambda (diagnostic)
                        (string-match-p regexp (flymake-diagnostic-text diagnostic)))
                      (flymake-diagnostics)))))

(defun flan-test-sitting (fixture ready body)
  "Call BODY in the source of FIXTURE, once it is attached and has printed READY."
  (let* ((flan-binary-directory (or (getenv "FLAN_BIN") (error "FLAN_BIN is not set")))
         ;; The space and the accent are part of every test.
         (project (file-name-as-directory (make-temp-file "flan café " t)))
         ;; With a folder of their own for sockets, the tests see no program but theirs.
         (process-environment (cons (concat "XDG_RUNTIME_DIR=" project) process-environment))
         (buffers (buffer-list))
         (make-backup-files nil)
         (eglot-sync-connect t)
         (eglot-autoreconnect nil)
         (inhibit-message t)
         flan-test-source flan-test-output server)
    (unwind-protect
        (progn
          (copy-file (expand-file-name (concat "editors/fixtures/" fixture) flan-test-root) project)
          (setq flan-test-source (find-file (expand-file-name fixture project))
                flan-test-output (flan-test-press "C-c C-r"))
          (run-hooks 'post-command-hook)
          (setq server (flan--current-server))
          (flan-test-status (concat fixture " running"))
          (flan-test-shows flan-test-output ready)
          (funcall body))
      (when server (ignore-errors (eglot-shutdown server)))
      (dolist (buffer (cl-set-difference (buffer-list) buffers))
        (when-let* ((process (get-buffer-process buffer))) (delete-process process))
        (when (buffer-live-p buffer)
          (with-current-buffer buffer (set-buffer-modified-p nil))
          (kill-buffer buffer)))
      (delete-directory project t))))

(defmacro flan-deftest (name &rest body)
  "Define the test NAME, which runs BODY with a program of its own."
  (declare (indent 1))
  `(ert-deftest ,name () (flan-test-sitting "game.flan" "^hello 3 " (lambda () ,@body))))

(defmacro flan-deftest-memory (name &rest body)
  "Define the test NAME, which runs BODY with a memory.flan of its own."
  (declare (indent 1))
  `(ert-deftest ,name () (flan-test-sitting "memory.flan" "^ready" (lambda () ,@body))))

(flan-deftest flan-an-error-is-shown-and-its-mending-installed
  (flan-test-replace "\"hello\"" "42")
  (save-buffer)
  (flan-test-status "errors")
  (flan-test-diagnostic "string")
  (flan-test-replace "42" "\"howdy\"")
  (save-buffer)
  (flan-test-status "installed in [0-9.]+ ms")
  (flan-test-shows flan-test-output "^howdy ")
  (with-current-buffer flan-test-output
    (should-not (string-match-p "^howdy 1 " (buffer-string)))))

(flan-deftest flan-formatting-leaves-indented-code-alone
  (insert-file-contents (expand-file-name "crates/syntax/tests/indentation.flan" flan-test-root))
  (flan-test-unindent)
  (indent-region (point-min) (point-max))
  (let ((indented (buffer-string)))
    (eglot-format-buffer)
    (should (equal (buffer-string) indented))))

(flan-deftest flan-a-form-is-sent-without-saving
  (flan-test-replace "hello" "salut")
  (flan-test-press "C-c C-c")
  (should (equal (buffer-substring (overlay-start pulse-momentary-overlay)
                                   (overlay-end pulse-momentary-overlay))
                 "(defn greeting [] string \"salut\")"))
  (flan-test-shows flan-test-output "^salut ")
  (should (buffer-modified-p)))

(flan-deftest flan-a-value-is-shown-at-point
  (flan-test-goto "lives")
  (flan-test-press "C-x C-e")
  (flan-test-wait (equal (get-char-property (1- (point)) 'after-string) " => 3")))

(flan-deftest flan-a-hover-has-the-running-value
  (flan-test-eval "(set lives 71)")
  (flan-test-goto "live")
  (flan-test-wait
   (let ((hover (flan-test-request :textDocument/hover (eglot--TextDocumentPositionParams))))
     (string-match-p "running program:[^0-9]*71" (plist-get (plist-get hover :contents) :value)))))

(flan-deftest flan-a-macro-is-expanded
  (flan-test-goto "(twice")
  (flan-test-press "C-c RET")
  (flan-test-shows "*flan-expansion*" "(\\+ 1 1)"))

(flan-deftest flan-the-repl-evaluates-fails-and-cancels
  (flan-test-press "C-c C-z")
  (cl-flet ((enter (text) (goto-char (point-max)) (insert text) (flan-test-press "RET")))
    (enter "(+ slot")
    (enter "100)")
    (flan-test-shows "*flan-repl*" "^flan> (\\+ slot\n \\{9\\}100)\n100\nflan> \\'")
    (enter "nonesuch")
    (flan-test-shows "*flan-repl*" "^error: .*nonesuch")
    (enter "(while true)")
    (flan-test-press "C-c C-c")
    (flan-test-shows "*flan-repl*" "(while true)\nerror: ")
    (enter "lives")
    (flan-test-shows "*flan-repl*" "^3\n")))

(flan-deftest flan-a-watch-follows-the-program
  (flan-watch "frames")
  (let ((first (flan-test-shows "*flan-watch*" "frames +\\([0-9]+\\)")))
    (flan-test-wait (not (equal (flan-test-shows "*flan-watch*" "frames +\\([0-9]+\\)") first)))))

(flan-deftest flan-a-kept-global-is-reset
  (flan-test-replace "lives i64 3" "lives i64 5")
  (save-buffer)
  (flan-test-wait (equal (plist-get (flan--last-save (flan--current-server)) :kept) ["lives"]))
  (should (equal (flan-test-eval "lives") "3"))
  (flan-reset "lives")
  (flan-test-wait (equal (flan-test-eval "lives") "5")))

(flan-deftest flan-one-key-answers-rename-or-replace
  (let (asked)
    (cl-letf (((symbol-function 'y-or-n-p) (lambda (prompt) (setq asked prompt) t)))
      (flan-test-replace "score" "points")
      (save-buffer)
      (flan-test-status "installed"))
    (should (string-match-p "score.* renamed to .*points" asked)))
  (should (equal (flan-test-eval "(= (.points player) frames)") "true")))

(flan-deftest flan-the-editors-rename-keeps-the-values
  (flan-test-goto "scor")
  (eglot-rename "total")
  (save-buffer)
  (flan-test-status "installed")
  (should (equal (flan-test-eval "(= (.total player) frames)") "true")))

(flan-deftest flan-a-refusal-is-shown-on-the-definition
  (flan-test-replace "lives i64 3" "lives bool true")
  (save-buffer)
  (flan-test-status "refused")
  (goto-char (flymake-diagnostic-beg (flan-test-diagnostic "refused")))
  (should (looking-at-p "lives"))
  (should (equal (flan-test-eval "lives") "3")))

(defun flan-test-add (definitions)
  "Save the source with DEFINITIONS at its end, and wait for them to be installed."
  (set-buffer flan-test-source)
  (goto-char (point-max))
  (insert definitions)
  (save-buffer)
  (flan-test-status "installed"))

(defun flan-test-report ()
  "Return the full report that the mode line offers."
  (with-current-buffer flan-test-source
    (get-text-property 0 'help-echo (flan--mode-line))))

(flan-deftest flan-stale-code-comes-and-goes-with-the-value-that-holds-it
  (flan-test-add "(defvar hook (Option (Fn [] i64))) (defn one [] i64 1)")
  (flan-test-eval "(set hook (Some one))")
  (flan-test-replace "(defn one [] i64 1)" "")
  (save-buffer)
  (flan-test-status "1 stale")
  (should (string-match-p "removed one" (flan-test-report)))
  (flan-test-eval "(set hook None)")
  (flan-test-status "installed in [0-9.]+ ms]"))

(flan-deftest flan-one-key-says-whether-c-has-let-go
  (write-region "void hold(void *p) {}\n" nil "hold.c")
  (flan-test-add "(link \"hold.c\") (extern hold \"hold\" [p (Ptr Knob)] Unit)
(defstruct Knob [turn i64]) (defvar knob Knob) (defn lend [] Unit (hold (addr knob)))")
  (flan-test-eval "(lend)")
  (let (asked answer)
    (cl-letf (((symbol-function 'y-or-n-p) (lambda (prompt) (setq asked prompt) answer)))
      (flan-test-replace "[turn i64]" "[turn i64 pull i64]")
      (save-buffer)
      (flan-test-wait (string-match-p "C still holds" (flan-test-report)))
      (setq answer t)
      (flan-test-replace "pull" "push")
      (save-buffer)
      (flan-test-status "installed"))
    (should (string-match-p "Knob.*hold.*let go" asked)))
  (should (equal (flan-test-eval "(.push knob)") "0")))

(flan-deftest flan-a-refusal-names-only-the-ways-that-work
  (write-region "int one(void) { return 1; }\n" nil "one.c")
  (flan-test-add "(link \"one.c\")")
  (write-region "int one(void) { return 2; }\n" nil "one.c")
  (flan-test-status "refused")
  (should (string-match-p "to apply it, start the program again" (flan-test-report)))
  (should-not (string-match-p "rerun" (flan-test-report))))

(flan-deftest flan-a-restart-is-a-code-action
  (flan-test-eval "(set slot 9)")
  (flan-test-status "stopped")
  (let ((start (flymake-diagnostic-beg (flan-test-diagnostic "IndexOutOfBounds"))))
    (goto-char start)
    (should (looking-at-p "(at cells index)"))
    (cl-letf ((last-nonmenu-event ?\r)
              ((symbol-function 'completing-read)
               (lambda (_prompt choices &rest _)
                 (car (all-completions "Restart use-slot" choices)))))
      (call-interactively #'eglot-code-actions)))
  (flan-test-status "running")
  (should (equal (flan-test-eval "(+ slot 100)") "100")))

(flan-deftest flan-a-file-with-a-byte-order-mark-and-crlf-is-followed
  (set-buffer-file-coding-system 'utf-8-with-signature-dos)
  (flan-test-replace "hello" "h\u00e9\U0001F600")
  (save-buffer)
  (flan-test-shows flan-test-output "^h\u00e9\U0001F600 ")
  (flan-test-eval "(set slot 9)")
  (goto-char (flymake-diagnostic-beg (flan-test-diagnostic "IndexOutOfBounds")))
  (should (looking-at-p "(at cells index)")))

(flan-deftest flan-the-server-outlives-an-invalid-message
  (process-send-string (jsonrpc--process (flan--current-server)) "Content-Length: 1\r\n\r\n{")
  (should (equal (flan-test-eval "lives") "3")))

(flan-deftest flan-news-that-comes-with-an-answer-is-read
  (let* ((process (jsonrpc--process (flan--current-server)))
         (filter (process-filter process))
         (frame (lambda (json) (format "Content-Length: %d\r\n\r\n%s" (length json) json)))
         (news (funcall frame "{\"jsonrpc\":\"2.0\",\"method\":\"flan/didPark\",\"params\":{}}")))
    (set-process-filter process (lambda (process output)
                                  (set-process-filter process filter)
                                  (funcall filter process (concat output news))))
    (flan-test-eval "lives")
    (flan-test-status "parked")))

(flan-deftest flan-pause-and-continue
  (flan-test-press "C-c C-b")
  (flan-test-shows "*flan-break*" ": main")
  (with-current-buffer "*flan-break*" (flan-test-press "c"))
  (flan-test-status "running")
  (should-not (get-buffer "*flan-break*")))

(flan-deftest flan-a-digit-takes-a-restart-with-its-argument
  (flan-test-eval "(set slot 9)")
  (let ((digit (flan-test-shows "*flan-break*" "\\([0-9]\\): use-slot \\[new i64\\]  Look")))
    (with-current-buffer "*flan-break*"
      (cl-letf (((symbol-function 'read-string) (lambda (&rest _) "1")))
        (flan-test-press digit))))
  (flan-test-status "running")
  (should (equal (flan-test-eval "(+ slot 100)") "101")))

(flan-deftest flan-a-mended-call-is-retried-with-the-state-kept
  (flan-test-shows flan-test-output "^hello 40 ")
  (flan-test-eval "(set slot 9)")
  (flan-test-shows "*flan-break*" "IndexOutOfBounds")
  (set-buffer "*flan-break*")
  (flan-test-goto "0: cell")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "index i64 = 9")
  (flan-test-goto "who Player")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "score i64 = ")
  (flan-break-eval "(* index 11)")
  (flan-test-shows "*Messages*" "=> 99")
  (flan-test-goto "0: cell")
  (flan-test-press "RET")
  (should-not (string-match-p " = " (buffer-string)))
  (flan-test-press "v")
  (should (eq (current-buffer) flan-test-source))
  (should (string-match-p "at cells index" (thing-at-point 'line)))
  (let ((frame (string-to-number (flan-test-shows flan-test-output "^hello \\([0-9]+\\) "))))
    (flan-test-replace "(at cells index)" "(at cells (% index 4))")
    (save-buffer)
    (flan-test-status "stopped, installed")
    (with-current-buffer "*flan-break*" (flan-test-press "r"))
    (flan-test-status "running")
    (flan-test-shows flan-test-output (format "^hello %d %1$d" (+ frame 5))))
  (should-not (string-match-p "old code" (get-text-property 0 'help-echo (flan--mode-line))))
  (should (equal (flan-test-eval "(+ slot 100)") "109")))

(flan-deftest flan-an-error-on-a-worker-is-read-mended-and-retried
  (erase-buffer)
  (insert-file-contents (expand-file-name "editors/fixtures/workers.flan" flan-test-root))
  (let ((first (flan-test-pid)))
    (delete-process flan-test-output)
    (flan-test-wait (not (flan-test-pid)))
    (save-buffer)
    (flan-test-press "C-c C-r")
    (flan-test-wait (not (memq (flan-test-pid) (list nil first)))))
  (flan-test-eval "(thread/send jobs 9)")
  (flan-test-shows "*flan-break*" "^\\* 2: work  game.flan:10  (IndexOutOfBounds")
  (set-buffer "*flan-break*")
  (flan-test-shows "*flan-break*" "leave-thread")
  (flan-test-goto "0: price")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "item i64 = 9")
  (flan-test-goto "1: main")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "^\\* 1: main")
  (should-not (string-match-p "leave-thread" (buffer-string)))
  (flan-test-goto "0: main")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "budget i64 = 70")
  (flan-break-eval "(+ budget 1)")
  (flan-test-shows "*Messages*" "=> 71")
  (cl-letf (((symbol-function 'completing-read)
             (lambda (_prompt choices &rest _) (car (all-completions "2: work" choices)))))
    (flan-test-press "t"))
  (flan-break-eval "(* item 12)")
  (flan-test-shows "*Messages*" "=> 108")
  (flan-test-replace "(at prices item)" "(at prices (% item 4))")
  (save-buffer)
  (flan-test-status "stopped, installed")
  (with-current-buffer "*flan-break*" (flan-test-press "r"))
  (flan-test-status "running")
  (flan-test-wait (equal (flan-test-eval "paid") "11")))

(defun flan-test-is-at (text)
  "Check that point is in the source, before TEXT."
  (should (eq (current-buffer) flan-test-source))
  (should (looking-at-p (regexp-quote text))))

(flan-deftest-memory flan-a-use-after-free-links-to-both-places
  (flan-test-eval "(set killing true)")
  (flan-test-shows "*flan-break*" "UseAfterFree")
  (set-buffer "*flan-break*")
  (flan-test-goto "0: aim")
  (flan-test-press "RET")
  (flan-test-shows "*flan-break*" "target (Ptr Enemy) = <freed at memory.flan:17:3>")
  (flan-test-goto "\n  allocated")
  (push-button)
  (flan-test-is-at "(mem/new (Enemy 30))")
  (dolist (key '("RET" "v"))
    (goto-char (point-min))
    (pop-to-buffer "*flan-break*")
    (flan-test-goto "\n  freed")
    (beginning-of-line)
    (flan-test-press key)
    (flan-test-is-at "(mem/delete enemy)")))

(flan-deftest-memory flan-memory-from-the-prompt-has-no-link
  (flan-test-eval "(mem/new (Spark 2))")
  (flan-test-press "C-c C-u")
  (flan-test-shows "*flan-heap*" "the prompt, as Spark")
  (pop-to-buffer "*flan-heap*")
  (flan-test-goto "the pro")
  (should-not (button-at (point)))
  (should-error (flan-test-press "RET") :type 'user-error))

(flan-deftest-memory flan-a-leak-is-marked-and-listed-until-it-is-mended
  ;; Flymake starts when its buffer is first drawn, which batch mode never does.
  (flymake-start)
  (flan-test-eval "(set sparking true)")
  (cl-flet ((leak ()
                  (with-current-buffer flan-test-source
                    (cl-find-if (lambda (diagnostic)
                                  (string-match-p "leaks about" (flymake-diagnostic-text diagnostic)))
                                (flymake-diagnostics)))))
    (let ((warning (flan-test-wait (leak))))
      (should (eq (flymake-diagnostic-type warning) 'eglot-warning))
      (goto-char (flymake-diagnostic-beg warning))
      (flan-test-is-at "(mem/new (Spark 1))"))

    (goto-char (point-min))
    (flan-test-press "C-c C-u")
    (flan-test-shows "*flan-heap*" "in all")
    (pop-to-buffer "*flan-heap*")
    (goto-char (point-min))
    (should (looking-at-p " *[0-9]\\{7,\\} +0 +1 +memory.flan:27:3, as i64$"))
    (re-search-forward "^ *[0-9]+ +\\([1-9][0-9]*\\) +[0-9]+ +memory.flan:23:")
    (should (eq (get-text-property (match-beginning 1) 'face) 'warning))
    (push-button)
    (flan-test-is-at "(mem/new (Spark 1))")
    (pop-to-buffer "*flan-heap*")
    (goto-char (point-min))
    (flan-test-press "RET")
    (flan-test-is-at "(resize terrain")

    (flan-test-replace "(set total (+ total (.age spark)))" "(mem/delete spark)")
    (save-buffer)
    (flan-test-status "installed")
    (flan-test-wait (not (leak)))))

(flan-deftest-memory flan-the-heap-is-looked-at-again
  (flan-test-press "C-c C-u")
  (flan-test-shows "*flan-heap*" "memory.flan:27:3, as i64")
  (flan-test-eval "(free terrain)")
  (set-buffer "*flan-heap*")
  (flan-test-press "g")
  (flan-test-wait (not (string-match-p "memory.flan:27:3" (buffer-string))))
  (should (string-match-p "memory.flan:14:3, as Enemy" (buffer-string))))

(flan-deftest flan-a-parked-program-is-rerun
  (flan-test-eval "(set playing false)")
  (flan-test-status "parked")
  (let ((current-prefix-arg '(4))) (flan-test-press "C-c C-l"))
  (flan-test-status "running"))

(flan-deftest flan-detach-and-attach-from-the-list
  (flan-detach)
  (flan-test-wait (not (flan--mode-line)))
  (let ((root (file-truename buffer-file-name)))
    (cl-letf (((symbol-function 'completing-read)
               (lambda (_prompt choices &rest _) (car (all-completions root choices)))))
      (flan-test-press "C-c C-a")))
  (flan-test-status "game.flan running"))

(flan-deftest flan-a-program-that-is-started-again-is-attached-again
  (let ((first (flan-test-pid)))
    (cl-letf (((symbol-function 'y-or-n-p) (lambda (_) t)))
      (flan-test-press "C-c C-r"))
    (flan-test-wait (not (memq (flan-test-pid) (list nil first)))))
  (flan-test-replace "hello" "again")
  (save-buffer)
  (flan-test-shows flan-test-output "^again "))

(flan-deftest flan-with-several-programs-the-user-chooses
  (let* ((start (lambda (name)
                  (process-id (start-process name name (flan--binary "flan")
                                             "run" buffer-file-name "--dev"))))
         (chosen (cadr (mapcar start '("second" "third")))))
    (flan-test-shows "second" "hello")
    (flan-test-shows "third" "hello")
    (cl-letf (((symbol-function 'completing-read)
               (lambda (_prompt choices &rest _) (car (rassq chosen choices)))))
      (delete-process flan-test-output)
      (flan-test-wait (eql (flan-test-pid) chosen)))))

(provide 'flan-live-tests)
;;; flan-live-tests.el ends here
